#pragma once

#include "engine/fabric/probes.h"

namespace fabricbench {

// Holds each probe against its standard, and sets its grade and the rest of its Observation.
void grade_probes(const FabricMap& map, ProbeSet& set);

}  // namespace fabricbench
