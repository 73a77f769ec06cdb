#pragma once

#include <cstddef>
#include <map>
#include <vector>

namespace fabricbench {

// Every function here needs at least one value.

// Linear interpolation between order statistics, as NumPy's default. `fraction` is 0 to 1.
double quantile(std::vector<double> values, double fraction);
double median(std::vector<double> values);
// 1.4826 x the median absolute deviation: the standard deviation of normal data, ignoring outliers.
double robust_deviation(const std::vector<double>& values);
// The same, for a caller that has its own centre: each value is a distance from it.
double deviation_from_distances(std::vector<double> distances);

// The commonest value, and of equally common ones the greatest.
template <typename Value>
Value most_common(const std::vector<Value>& values) {
  std::map<Value, size_t> counts;
  for (const Value& value : values) {
    ++counts[value];
  }
  auto best = counts.begin();
  for (auto entry = counts.begin(); entry != counts.end(); ++entry) {
    if (entry->second >= best->second) {
      best = entry;
    }
  }
  return best->first;
}

struct Summary {
  double median = 0;
  double p95 = 0;
  double p99 = 0;
  double min = 0;
  double max = 0;
  // robust_deviation / median.
  double spread = 0;
  // A distribution-free interval for the median, and its exact coverage: at least 0.95 from six
  // values on, and the most that the range can give below that.
  double ci_low = 0;
  double ci_high = 0;
  double confidence = 0;
};

Summary summarize(std::vector<double> values);

}  // namespace fabricbench
