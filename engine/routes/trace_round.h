// Chooses the pairs whose routes are traced.
#pragma once

#include <vector>

#include "engine/fabric/round.h"
#include "engine/routes/planned_probe.h"

namespace fabricbench {

// Each port gets a few partners in other subnets. None if all share one, so that no router lies
// between them, or if they have no IPv4 addresses. A port may be in several of these tasks.
std::vector<PlannedProbe> plan_traces(const FabricMap& map, const RoundSetting& setting);

}  // namespace fabricbench
