#pragma once

#include <vector>

#include "engine/plan/planned_step.h"

namespace fabricbench {

// The ranks that the step has on these nodes, in order, each with its device.
std::vector<pb::Rank> ranks_of(const PlannedStep& step, const NodeGroup& group);

}  // namespace fabricbench
