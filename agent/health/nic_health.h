#pragma once

#include "common/files.h"
#include "common/names.h"

namespace fabricbench {

// A port's link state and error counters, from sysfs, with a gap for each counter that is missing,
// unreadable or saturated.
pb::HealthReading read_nic_health(const fs::path& host_root, const pb::Nic& nic);

}  // namespace fabricbench
