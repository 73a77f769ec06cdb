// Chooses the pairs of a diagnosis, round by round. docs/diagnosis.md gives the plan.
#pragma once

#include "engine/fabric/round.h"

namespace fabricbench {

// No port is in two of them. None when the diagnosis is done.
std::vector<Pairing> next_pairings(const Diagnosis& diagnosis, const RoundSetting& setting);

// The parts of next_pairings(), each of which adds what still fits into the round.

// Probes for each hypothesis that is not settled.
void add_retests(Round& round);
// The same for those that a load waits for: switches, uplinks and rails.
// Uplinks that all rails have in common are included on request.
void add_retests_of_shared_parts(Round& round, bool common_to_rails);
// The same for those that are worth a place before the late loads: what needs no uplink, what is
// dead, and a fault that is sure but for which of several parts it is in.
void add_closing_retests(Round& round);
// A probe for each port and uplink that nothing has shown to work. Only uplinks to switches of at
// least `lowest_height` are crossed.
void add_missing_ports(Round& round);
void add_missing_crossings(Round& round, int lowest_height);
// As add_missing_ports(), for only the ports that were not disturbed.
void add_missing_quiet_ports(Round& round);
// The very pairs whose probes were excused and have left something open. Without a topology, an
// otherwise empty round repeats the load, if that was set aside.
void add_repeats_of_excused(Round& round);

// Loads for each hypothesis about loads that is not settled.
void add_load_retests(Round& round);
// A load for each switch that has had none, or else none that was enough; from the leaves upward or
// from the top down.
void add_missing_loads(Round& round, bool leaves_first, bool first_loads_only);
void add_load_on_unplaced(Round& round);

}  // namespace fabricbench
