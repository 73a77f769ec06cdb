// Chooses which switches load each other's uplinks. Each function adds what fits in the round.
#pragma once

#include <cstdint>

#include "engine/fabric/round.h"

namespace fabricbench {

enum class TreeOrder : std::uint8_t { leaves_first, top_first };

// A load for each switch that has had none.
void add_first_loads(Round& round, TreeOrder order);
// A load for each switch that has had none, or only one that could have missed a fault.
void add_missing_loads(Round& round);
// Loads for each hypothesis about loads that is not settled.
void add_load_retests(Round& round);
// One load between the two halves of the unplaced nodes, in the order of their names. Without a
// topology, those are the likeliest to be switches apart.
void add_load_on_unplaced(Round& round);

}  // namespace fabricbench
