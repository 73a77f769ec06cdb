#pragma once

#include "engine/fabric/probes.h"

namespace fabricbench {

// Finds what each kind of path should give, and points every probe to its standard.
void assign_standards(const FabricMap& map, ProbeSet& set);

}  // namespace fabricbench
