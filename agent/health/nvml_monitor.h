#pragma once

#include "agent/health/gpu_monitor.h"

namespace fabricbench {

// Reads through libnvidia-ml.so.1. While that is absent or will not start, the monitor has a
// limitation, and tries again whenever it is asked for it.
std::unique_ptr<GpuMonitor> open_nvml_monitor();

}  // namespace fabricbench
