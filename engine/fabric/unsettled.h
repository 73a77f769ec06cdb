// What a diagnosis still does not know because probes were excused or loads set aside.
#pragma once

#include "engine/fabric/diagnosis.h"

namespace fabricbench {

// The excused probes that relied on a part which nothing else has cleared or convicted.
std::vector<const Probe*> unsettled_probes(const Diagnosis& diagnosis);
// The same for the loads that were set aside.
std::vector<const Load*> unsettled_loads(const Diagnosis& diagnosis);

}  // namespace fabricbench
