#pragma once

#include "engine/fabric/probes.h"

namespace fabricbench {

// Finds what each kind of path should give, and sets every probe's standard, shares and grade.
void grade_probes(const Layout& layout, ProbeSet& set);

// The size whose result stands for an imported run: the largest, where a fault shows most.
const pb::Point* largest_point(const pb::Task& task);

}  // namespace fabricbench
