// Finds what each load should have carried.
#pragma once

#include "engine/fabric/load_tally.h"

namespace fabricbench {

// Grades all loads of one tier, which are those that meet at the same height of the tree.
// `lower_loads` are the graded loads of the tiers beneath it.
void grade_loads(const Diagnosis& diagnosis, const std::vector<Load>& lower_loads,
                 const std::vector<LoadTally*>& tier);

}  // namespace fabricbench
