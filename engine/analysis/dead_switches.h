// A switch that drops everything answers no trace, and is known only by the switches beneath it.
#pragma once

#include <vector>

#include "engine/analysis/route_wording.h"

namespace fabricbench {

// Leaves one blame for each such switch, with its `beneath_dead_switch` filled in. The route graph
// has one stand-in for all of them on a level, or shows only leaves that nothing gets out of.
void regroup_by_dead_switches(const RouteReport& report, std::vector<RouteBlame>& blames);

}  // namespace fabricbench
