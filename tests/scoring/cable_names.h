// A diagnosis knows a switch by whichever of its names or addresses it has learnt. This tells
// whether such a name means a planted fault.
#pragma once

#include <string>

#include "tools/simulate/wiring.h"

namespace fabricbench {

// For a fault of a cable or a switch. `part` is as in a finding.
bool names_planted_fault(const Scenario& scenario, const PlantedFault& fault, pb::FindingKind kind,
                         const std::string& part);

// "leaf3-r2:up7 - spine7-r2:down3", or "spine7-r2".
std::string name_among_cables(const Scenario& scenario, const PlantedFault& fault);

}  // namespace fabricbench
