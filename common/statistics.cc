#include "common/statistics.h"

#include <algorithm>
#include <boost/math/distributions/binomial.hpp>
#include <cmath>

namespace fabricbench {
namespace {

double quantile_of_sorted(const std::vector<double>& sorted, double fraction) {
  const double position = fraction * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(position);
  return std::lerp(sorted.at(below), sorted[std::min(below + 1, sorted.size() - 1)],
                   position - static_cast<double>(below));
}

// The chance that the median of the population lies between the values left outermost once
// `dropped` are taken off each end of `count` sorted ones.
double median_coverage(size_t count, size_t dropped) {
  const boost::math::binomial below_median(static_cast<double>(count), 0.5);
  return 1 - (2 * boost::math::cdf(below_median, static_cast<double>(dropped)));
}

}  // namespace

double quantile(std::vector<double> values, double fraction) {
  std::ranges::sort(values);
  return quantile_of_sorted(values, fraction);
}

double median(std::vector<double> values) { return quantile(std::move(values), 0.5); }

double robust_deviation(const std::vector<double>& values) {
  const double centre = median(values);
  std::vector<double> distances = values;
  for (double& value : distances) {
    value = std::abs(value - centre);
  }
  return deviation_from_distances(std::move(distances));
}

double deviation_from_distances(std::vector<double> distances) {
  // Half of normal data lies within 1 / 1.4826 standard deviations of the centre.
  constexpr double kDeviationsPerMedianDistance = 1.4826;
  return kDeviationsPerMedianDistance * median(std::move(distances));
}

Summary summarize(std::vector<double> values) {
  std::ranges::sort(values);
  const size_t count = values.size();
  // Starts at the normal approximation, rounded up, and widens until the coverage is met.
  auto dropped = static_cast<size_t>(
      std::max(0.0, (static_cast<double>(count) / 2) - (0.98 * std::sqrt(count))));
  while (dropped > 0 && median_coverage(count, dropped) < 0.95) {
    --dropped;
  }
  const double centre = quantile_of_sorted(values, 0.5);
  return {.median = centre,
          .p95 = quantile_of_sorted(values, 0.95),
          .p99 = quantile_of_sorted(values, 0.99),
          .min = values.front(),
          .max = values.back(),
          .spread = centre > 0 ? robust_deviation(values) / centre : 0,
          .ci_low = values[dropped],
          .ci_high = values[count - 1 - dropped],
          .confidence = median_coverage(count, dropped)};
}

}  // namespace fabricbench
