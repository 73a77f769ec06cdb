// Probes of parts that nothing has shown to work. Each function adds what still fits in the round.
#pragma once

#include "engine/fabric/round.h"

namespace fabricbench {

// Pairs every free port with a new partner in its leaf or, if it is unplaced, next to it by name.
void add_screening(Round& round, std::uint32_t seed);

// So many turns of add_round_robin(), counted from 0, probe every pair once.
std::uint32_t count_round_robin_turns(const FabricMap& map);
void add_round_robin(Round& round, int turn);

// A probe for each port that is neither proven nor a suspect. Quiet ports go first.
void add_missing_ports(Round& round);
// The same for only the ports that were not disturbed.
void add_missing_quiet_ports(Round& round);

// A probe across each uplink that is untested. Those that earlier runs tested longest ago go first.
void add_missing_crossings(Round& round);
// The same, leaving out the uplinks into the first level above the leaves.
void add_missing_upper_crossings(Round& round);

}  // namespace fabricbench
