// Which nodes run a step together, and in what order.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "engine/plan/planned_step.h"

namespace fabricbench {

// How far a step has come on one backend's nodes.
struct StepProgress {
  // The nodes that have had a task, even one that could not run.
  const std::set<std::string>& covered;
  // In nodes, of the tasks that could.
  size_t largest_group = 0;
};

// The groups of the step's next round, from nodes that have no obstacles of their own. None once
// the step is done with them.
std::vector<NodeGroup> next_groups(const PlannedStep& step, const NodeGroup& usable,
                                   const StepProgress& progress);

// The nodes that can each run the step alone at the same time. Agents that share a GPU or a host's
// cores take turns, or each would measure the others' work.
NodeGroup without_shared_hardware(const PlannedStep& step, const NodeGroup& nodes);

}  // namespace fabricbench
