// A load is the flows that all nodes of one switch send to those of a sibling at once, to fill the
// uplinks between them. It is judged by its sum, and the two switches then play the part that nodes
// play in a probe.
#pragma once

#include <optional>
#include <vector>

#include "engine/fabric/hypothesis.h"

namespace fabricbench {

class Diagnosis;

// `a` and `b` are sibling switches, or kNone for the two halves of the unplaced nodes. `rail` is
// kNone where the rails share the uplinks.
struct Load : Observation {
  std::uint32_t round = 0;
  // Indices of the probes that ran together.
  std::vector<int> flows;
  // Those that missed the round's gate, and are in no sum.
  std::vector<int> late_flows;
  // Other people's work may have slowed one of its flows.
  bool disturbed = false;
  // Each of its flows takes one route, which it cannot choose, as on InfiniBand.
  bool has_fixed_routes = false;
  // It fell short, but by no more than flows that meet on a cable could cost. So it is unclear.
  bool may_have_collided = false;
  // In the slower direction.
  double carried_gb_per_s = 0;
  // What the flows would carry if these two uplinks had no limit, given the faults that probes have
  // shown and the capacity of the uplinks beneath.
  double offered_gb_per_s = 0;
  // Absent where neither the topology nor like switches say what it should be.
  std::optional<double> expected_gb_per_s;

  bool is_between_switches() const { return a != kNone; }
  // The uplinks were full, so it shows their capacity.
  bool is_saturated() const { return carried_gb_per_s < suspect_below * offered_gb_per_s; }
  // Its sum may be low for a reason that is not in the uplinks. A late flow is such a reason: it is
  // in no sum, but takes its share of the uplinks during part of the others' measurement.
  bool may_be_held_back() const { return disturbed || !late_flows.empty(); }
};

struct LoadSet {
  std::vector<Load> loads;
  std::vector<Hypothesis> hypotheses;
  // Those that say nothing of the uplinks, for other people's work or for flows that were late.
  // They count as not having been run.
  std::vector<Load> set_aside;
};

// The diagnosis's probes must be explained already.
LoadSet examine_loads(const Diagnosis& diagnosis);

}  // namespace fabricbench
