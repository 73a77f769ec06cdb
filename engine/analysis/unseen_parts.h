// Names for a switch or cable that drops everything, and so has shown no trace its addresses.
#pragma once

#include <string>
#include <vector>

#include "engine/analysis/route_steps.h"

namespace fabricbench {

// What the part may be called: by the topology, or by the addresses that are missing from the
// series of its neighbours'. Fabrics are mostly numbered in even steps, but nothing proves that
// this one is.
struct Guesses {
  std::vector<Part> parts;
  // A clause for the finding's summary.
  std::string reason;
};

struct UnseenSwitch {
  // By the topology's name for it, or else as "missing-above-leaf1".
  Part part;
  // Of the switches beneath it, the first by name.
  int first_beneath = kNone;
  // None if the topology has named it.
  Guesses guesses;
};

// `beneath` has at least one traced switch.
UnseenSwitch unseen_switch_above(const RouteReport& report, const std::vector<int>& beneath);

// So that the finding is cleared once a switch beneath it has all of its uplinks again.
void locate_unseen_switch(const RouteReport& report, const UnseenSwitch& unseen,
                          pb::Finding& finding);

// None if the cable's lower port is known, by a trace or by the topology.
Guesses guess_cable(const RouteReport& report, const RoutePart& part);

// As alternatives, since they were not measured.
void add_guesses(const Guesses& guesses, pb::Finding& finding);

}  // namespace fabricbench
