// The claim that one part is at fault, and how far the observations bear it out.
#pragma once

#include <span>
#include <vector>

#include "engine/fabric/fabric_part.h"
#include "engine/fabric/observation.h"

namespace fabricbench {

using Observations = std::span<const Observation* const>;

struct Hypothesis {
  FabricPart part;
  // Other parts that all of its support relies on, and that nothing clears.
  std::vector<FabricPart> alternatives;
  // The slow observations that it explains, as indices.
  std::vector<int> support;
  // How many observations through the part did better than the fault would allow.
  int contrary = 0;
  // The median share of its support; 0 if nothing gets through.
  double share = 0;

  // Too many observations are contrary for the part to be slow all the time.
  bool intermittent = false;
  // How many different pairs of ends its support has, and how many of those have no end in common.
  int pairs = 0;
  int disjoint_pairs = 0;
  // Outliers would hardly look like this anywhere in the run, so it may be reported.
  bool confirmed = false;
  // More observations of it would add nothing, unless they tell it from an alternative.
  bool settled = false;
  // It is not confirmed, but is worth further rounds: an intermittent port that outliers would
  // seldom look like, or a path that may yet prove to be one.
  bool is_promising = false;

  bool is_dead() const { return share == 0; }
  bool has_alternative(FabricPartKind kind) const { return count_of_kind(alternatives, kind) > 0; }
};

// Each sets `confirmed` and `settled`.

// By how unlikely it is that outliers alone gave this support. `outlier_rate` is the chance that an
// observation is slow for no reason.
void weigh_against_chance(Observations observations, double outlier_rate, Hypothesis& hypothesis);
// For observations that cannot be repeated, each of which must be taken at its word.
void weigh_at_face_value(Hypothesis& hypothesis);

}  // namespace fabricbench
