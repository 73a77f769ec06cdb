#include "engine/fabric/healthy_level.h"

#include <algorithm>
#include <functional>

#include "domain/blame_tuning.h"

namespace fabricbench {
namespace {

// The median of the rates that are close to `centre`, which must be one of them.
double median_around(const std::vector<double>& falling, double centre) {
  const auto first =
      std::ranges::lower_bound(falling, centre * (1 + tuning::kClusterWidthShare), std::greater());
  const auto end =
      std::ranges::upper_bound(falling, centre * (1 - tuning::kClusterWidthShare), std::greater());
  return first[(end - first - 1) / 2];
}

}  // namespace

double healthy_level(std::vector<double> rates) {
  std::ranges::sort(rates, std::greater());
  const double leader = rates[rates.size() * tuning::kLeaderRankPercent / 100];
  const double usual = rates[rates.size() * tuning::kHealthyRankPercent / 100];
  const double start = leader > tuning::kLeaderLeadFactor * usual ? leader : usual;
  // The start may lie at the cluster's edge, so a second step moves on toward its middle.
  return median_around(rates, median_around(rates, start));
}

}  // namespace fabricbench
