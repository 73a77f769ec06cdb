// Chooses the tasks of a diagnosis with routes, round by round. docs/routes.md gives the plan.
#pragma once

#include <vector>

#include "engine/fabric/round.h"
#include "engine/routes/planned_probe.h"
#include "engine/routes/route_diagnosis.h"

namespace fabricbench {

// The diagnosis's graph must have no problem. None when it is done.
std::vector<PlannedProbe> next_routed_probes(const RouteDiagnosis& diagnosis,
                                             const RoundSetting& setting);

}  // namespace fabricbench
