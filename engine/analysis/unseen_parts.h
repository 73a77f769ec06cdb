// Names for a switch or cable that drops everything, and so has shown no trace its addresses.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/analysis/route_wording.h"

namespace fabricbench {

// What the part would be called, if its addresses are those that are missing from the series of
// its neighbours'. Fabrics are mostly numbered in even steps, but nothing proves that this one is.
struct Guesses {
  // Empty if the addresses form no series.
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

// Nothing unless the blame is of a switch that drops everything, and so has answered no trace.
std::optional<UnseenSwitch> unseen_switch_of(const RouteReport& report, const RouteBlame& blame);

// So that the finding is cleared once a switch beneath it has all of its uplinks again.
void locate_unseen_switch(const RouteReport& report, const UnseenSwitch& unseen,
                          pb::Finding& finding);

// None if the cable's lower port is known, by a trace or by the topology.
Guesses guess_cable(const RouteReport& report, const RoutePart& part);

// As alternatives, since they were not measured.
void add_guesses(const Guesses& guesses, pb::Finding& finding);

}  // namespace fabricbench
