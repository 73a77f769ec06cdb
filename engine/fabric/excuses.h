// Keeps other people's work from being taken for a fault of the fabric. See docs/quiet.md.
#pragma once

#include "engine/fabric/probes.h"

namespace fabricbench {

// Of graded probes, excuses each that was slow or timed out while one of its nodes was disturbed,
// or was slow while a busy node may have filled one of its uplinks.
void excuse_disturbed_probes(const FabricMap& map, ProbeSet& set);

}  // namespace fabricbench
