#pragma once

#include "agent/health/nvml_library.h"

namespace fabricbench {

// The GPU reaches its host over C2C, as a GH200 or GB200 does. Its PCIe link is then not the way
// that its data takes, and the operating system manages its memory.
bool has_c2c_host_link(const NvmlLibrary& nvml, nvmlDevice_t device, const pb::Gpu& gpu);

// The GPU's error counters and states, with a gap for each that NVML does not give.
pb::HealthReading read_gpu_health(const NvmlLibrary& nvml, const pb::Gpu& gpu);

}  // namespace fabricbench
