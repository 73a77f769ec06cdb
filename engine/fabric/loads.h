// Uplinks under load. The flows between two switches are judged by their sum, and the switches
// then play the part that nodes play in a probe.
#pragma once

#include "engine/fabric/inference.h"

namespace fabricbench {

class Diagnosis;

// `a` and `b` are sibling switches, or kNone for the halves of the unplaced nodes. `rail` is kNone
// where the rails share the uplinks.
struct Load : Observation {
  // Indices of probes: those that ran together, and those that missed the round's gate and are in
  // no sum.
  std::vector<int> flows;
  std::vector<int> late_flows;
  // Other people's work may have slowed one of its flows.
  bool disturbed = false;
  std::uint32_t round = 0;
  double carried_gb_per_s = 0;
  // What the flows would carry if these two uplinks had no limit, given the faults that probes have
  // shown and the capacity of the uplinks beneath.
  double offered_gb_per_s = 0;
  // Absent where neither the topology nor like switches say what it should be.
  std::optional<double> expected_gb_per_s;

  bool is_saturated() const { return carried_gb_per_s < suspect_below * offered_gb_per_s; }
};

struct LoadSet {
  std::vector<Load> loads;
  std::vector<Hypothesis> hypotheses;
  // These count as not having been run.
  std::vector<Load> set_aside;
};

// Needs the diagnosis's probes to be explained already.
LoadSet examine_loads(const Diagnosis& diagnosis);

// The rail of a load between these siblings that has flows on `rail`.
int load_rail(const Layout& layout, int a, int b, int rail);

}  // namespace fabricbench
