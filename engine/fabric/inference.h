// Finds few parts that explain all slow observations. It knows nothing of nodes or switches.
#pragma once

#include <functional>

#include "engine/fabric/probes.h"

namespace fabricbench {

struct Hypothesis {
  FabricPart part;
  // Other parts that all of its support relies on, and that nothing clears.
  std::vector<FabricPart> alternatives;
  // The slow observations that it explains, as indices.
  std::vector<int> support;
  // Observations through the part that did better than it would allow.
  int contrary = 0;
  // The typical share of its support; 0 if nothing gets through.
  double share = 0;

  bool intermittent = false;
  // Different pairs of ends in its support, and how many of those have no end in common.
  int pairs = 0;
  int disjoint_pairs = 0;
  // Outliers would hardly look like this anywhere in the run, so it may be reported.
  bool confirmed = false;
  // More observations of it would add nothing, unless they tell it from an alternative.
  bool settled = false;
};

struct Explanation {
  // Each slow observation supports one of these, unless it was a one-off.
  std::vector<Hypothesis> hypotheses;
  // For each observation, the hypothesis that explains it, or kNone.
  std::vector<int> explained_by;
  // How often an observation is slow for no reason that was found.
  double outlier_rate = 0;
};

// Lists what an observation relies on, starting with the path between its ends.
using PartLister = std::function<void(const Observation&, std::vector<FabricPart>&)>;

// Where observations cannot be `repeated`, as in logs, each is taken at its word.
Explanation explain(const std::vector<const Observation*>& observations,
                    const PartLister& list_parts, bool repeated);

// A part that other parts lie within.
inline bool is_composite(const FabricPart& part) { return part.kind > FabricPartKind::port; }

}  // namespace fabricbench
