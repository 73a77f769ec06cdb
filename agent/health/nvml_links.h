// A GPU's NVLinks: which are up, where they lead, and their errors.
#pragma once

#include <map>

#include "agent/health/nvml_library.h"

namespace fabricbench {

struct NvlinkStates {
  // By link number. A link that sleeps to save power is up.
  std::map<unsigned, bool> up;
  // Success only if `up` holds every link. A GPU without NVLink gives "not supported".
  nvmlReturn_t status = NVML_ERROR_NOT_SUPPORTED;
};

NvlinkStates read_nvlink_states(const NvmlLibrary& nvml, nvmlDevice_t device);

// Whether the links lead to NVSwitches; nothing if the driver does not say.
std::optional<bool> nvlinks_lead_to_switch(const NvmlLibrary& nvml, nvmlDevice_t device);

// Adds each link's state and error counters.
void read_nvlink_health(const NvmlLibrary& nvml, nvmlDevice_t device, pb::HealthReading& reading);

}  // namespace fabricbench
