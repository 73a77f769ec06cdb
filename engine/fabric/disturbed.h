// Keeps other people's work from being taken for a fault of the fabric. See docs/quiet.md.
#pragma once

#include "engine/fabric/loads.h"

namespace fabricbench {

// Of graded probes, excuses each that was slow or timed out while one of its nodes was disturbed,
// or was slow while a busy node may have filled one of its uplinks.
void excuse_disturbed_probes(const Layout& layout, ProbeSet& set);

// The excused probes that relied on a part which nothing else has cleared or convicted.
std::vector<const Probe*> unsettled_probes(const Diagnosis& diagnosis);
// The same for the loads that were set aside.
std::vector<const Load*> unsettled_loads(const Diagnosis& diagnosis);

}  // namespace fabricbench
