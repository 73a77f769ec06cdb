#pragma once

#include "agent/gpu_monitor.h"

namespace fabricbench {

// Loads libnvidia-ml.so.1. Throws if that is absent or will not start.
std::unique_ptr<GpuMonitor> open_nvml_monitor();

}  // namespace fabricbench
