// Whether the difference between two readings is more than noise. docs/reports.md gives the method.
#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "engine/analysis/readings.h"
#include "tools/compare/comparison.h"

namespace fabricbench {

// So many degrees of freedom that Student's t is the normal distribution.
inline constexpr double kKnownExactly = 1e6;

// The variance of an estimate of a logarithm, and its degrees of freedom.
struct Doubt {
  double variance = 0;
  double freedom = kKnownExactly;
};

// One part's reading in both runs.
struct Match {
  pb::Change change;
  bool higher_is_better = true;
  // Absent where nothing shows the noise.
  std::optional<Doubt> doubt;

  double log_ratio() const { return std::log(change.after() / change.before()); }
};

// Both values must be above zero.
Match match_of(const Reading& before, const Reading& after, const ComparisonRules& rules);

// Takes the matches of like parts. If there are enough, it widens each one's doubt to the scatter
// of them all, and puts a match for all of them together in front.
void pool_like_parts(std::vector<Match>& alike, const ComparisonRules& rules);

// Fills in the change's size, interval and result, as one of so many `comparisons`.
void conclude_match(Match& match, size_t comparisons, const ComparisonRules& rules);

}  // namespace fabricbench
