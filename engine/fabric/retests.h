// Probes that confirm or clear a hypothesis about probes, or tell its part from the alternatives.
// Each function adds what still fits in the round.
#pragma once

#include "engine/fabric/round.h"

namespace fabricbench {

// For each hypothesis that is not settled, or that has alternatives.
void add_retests(Round& round);

// Both ends of each slow probe that no confirmed fault explains, since either may be slow at times.
void add_watched_ports(Round& round);
// For when the rounds are spent: the ports that were slow at times, and need one more slow probe.
void add_retests_of_promising_ports(Round& round);

// The rest are for only some of those, which are worth a place ahead of the loads.

// A switch, uplink or rail that is in doubt, since no load may cross it until the doubt is gone.
void add_retests_of_shared_parts(Round& round);
// The same, except a slow uplink that all rails have in common. The load itself tests that best.
void add_retests_before_leaf_loads(Round& round);
// For when few rounds are left: what needs no uplink, a path that is dead, and a fault that is sure
// but for which shared part it is in.
void add_urgent_retests(Round& round);

}  // namespace fabricbench
