// The core of a diagnosis: finds few parts that explain the slow observations, and that lie on no
// fast one. It knows a part only by which observations rely on it.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "engine/fabric/hypothesis.h"

namespace fabricbench {

struct Explanation {
  std::vector<Hypothesis> hypotheses;
  // For each observation, the index of the hypothesis that explains it. It is kNone for one that is
  // not slow, and for a slow one whose pair did well when it was repeated.
  std::vector<int> explained_by;
  // How often an observation is slow for no reason that was found.
  double outlier_rate = 0;

  // Null where explained_by is kNone.
  const Hypothesis* cause_of(size_t observation) const {
    const int cause = explained_by[observation];
    return cause == kNone ? nullptr : &hypotheses[cause];
  }
};

// Replaces the vector's contents with all that an observation relies on. That must include the path
// between its ends, which takes the blame when nothing else can.
using PartLister = std::function<void(const Observation&, std::vector<FabricPart>&)>;

enum class Repeats : std::uint8_t {
  // A slow observation can be made again, so blame waits until chance is ruled out.
  possible,
  // As in logs. Each observation is taken at its word.
  impossible,
};

Explanation explain(Observations observations, const PartLister& list_parts, Repeats repeats);

}  // namespace fabricbench
