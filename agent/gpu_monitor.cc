#include "agent/gpu_monitor.h"

#include "agent/nvml_monitor.h"
#include "common/error.h"

namespace fabricbench {

std::unique_ptr<GpuMonitor> open_gpu_monitor() {
#ifdef FABRICBENCH_WITH_NVML
  try {
    return open_nvml_monitor();
  } catch (const Error& error) {
    return std::make_unique<GpuMonitor>(error.what());
  }
#else
  return std::make_unique<GpuMonitor>("this build was made without nvml.h");
#endif
}

}  // namespace fabricbench
