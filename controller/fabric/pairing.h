// Chooses the pairs of a diagnosis, round by round. docs/diagnosis.md gives the plan.
#pragma once

#include "controller/fabric/round.h"

namespace fabricbench {

// No port is in two of them. None when the diagnosis is done.
std::vector<Pairing> next_pairings(const Diagnosis& diagnosis, const RoundSetting& setting);

// The parts of next_pairings(), each of which adds what still fits into the round.

// Probes for each hypothesis that is not settled.
void add_retests(Round& round);
// A probe for each port and uplink that nothing has shown to work. Only uplinks to switches of at
// least `lowest_height` are crossed.
void add_missing_ports(Round& round);
void add_missing_crossings(Round& round, int lowest_height);

// Loads for each hypothesis about loads that is not settled.
void add_load_retests(Round& round);
// A load for each switch that has had none, from the leaves upward or from the top down.
void add_missing_loads(Round& round, bool leaves_first);

}  // namespace fabricbench
