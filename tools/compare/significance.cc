#include "tools/compare/significance.h"

#include <fmt/format.h>
#include <boost/math/distributions/students_t.hpp>

#include <algorithm>
#include <numbers>
#include <numeric>

#include "common/statistics.h"

namespace fabricbench {
namespace {

constexpr double kFalseAlarmRate = 0.05;
// With this many like parts, the scatter of their changes shows the noise from run to run.
constexpr size_t kFewestLikeParts = 5;

// The doubt of a sum or difference, by the Welch-Satterthwaite equation.
Doubt combined(const Doubt& a, const Doubt& b) {
  const double variance = a.variance + b.variance;
  return {variance, variance > 0 ? variance * variance /
                                       ((a.variance * a.variance / a.freedom) +
                                        (b.variance * b.variance / b.freedom))
                                 : kKnownExactly};
}

// The doubt of any one of the values. Outliers are clamped first, so that a few stalls or faults do
// not hide the rest. It leaves `values` clamped and centred on their mean.
Doubt scatter_of(std::vector<double>& values) {
  const double middle = median(values);
  const double reach = 4 * robust_deviation(values);
  if (reach > 0) {
    for (double& value : values) {
      value = std::clamp(value, middle - reach, middle + reach);
    }
  }
  const auto count = static_cast<double>(values.size());
  const double mean = std::reduce(values.begin(), values.end()) / count;
  double squares = 0;
  for (double& value : values) {
    value -= mean;
    squares += value * value;
  }
  return {squares / (count - 1), count - 1};
}

std::optional<Doubt> doubt_of_median(const Reading& reading) {
  const auto& samples_us = reading.metric->sustained() ? reading.point->sustained_samples_us()
                                                       : reading.point->samples_us();
  if (samples_us.size() < 3 || std::ranges::min(samples_us) <= 0) {
    return std::nullopt;
  }
  std::vector<double> logs(samples_us.size());
  std::ranges::transform(samples_us, logs.begin(),
                         [](double time_us) { return std::log(time_us); });
  const Doubt scatter = scatter_of(logs);
  // Samples that are correlated with their neighbours count as fewer independent ones.
  const double lagged = std::inner_product(logs.begin() + 1, logs.end(), logs.begin(), 0.0);
  const auto count = static_cast<double>(logs.size());
  const double correlation =
      scatter.variance > 0
          ? std::clamp((lagged / scatter.variance / scatter.freedom) - (1 / std::sqrt(count)), 0.0,
                       0.9)
          : 0;
  const double worth = std::max(2.0, count * (1 - correlation) / (1 + correlation));
  return Doubt{std::numbers::pi / 2 * scatter.variance / worth, std::max(2.0, worth - 1)};
}

Doubt doubt_between_runs(const ComparisonRules& rules) {
  return {2 * std::pow(rules.noise_percent.value_or(0) / 100, 2)};
}

}  // namespace

Match match_of(const Reading& before, const Reading& after, const ComparisonRules& rules) {
  Match match{.higher_is_better = after.metric->higher_is_better()};
  match.change.set_benchmark(after.benchmark);
  match.change.set_part(after.part.name);
  match.change.set_conditions(after.conditions);
  match.change.set_metric(after.metric->name());
  match.change.set_before(before.value);
  match.change.set_after(after.value);
  const auto first = doubt_of_median(before);
  const auto second = doubt_of_median(after);
  if (first && second) {
    match.doubt = combined(*first, *second);
  }
  if (rules.noise_percent) {
    match.doubt = combined(match.doubt.value_or(Doubt{}), doubt_between_runs(rules));
  }
  return match;
}

void pool_like_parts(std::vector<Match>& alike, const ComparisonRules& rules) {
  if (alike.size() < kFewestLikeParts) {
    return;
  }
  std::vector<double> ratios;
  std::vector<double> befores;
  double own_variance = 0;
  for (const Match& match : alike) {
    ratios.push_back(match.log_ratio());
    befores.push_back(match.change.before());
    own_variance += match.doubt.value_or(Doubt{}).variance;
  }
  const auto count = static_cast<double>(alike.size());
  std::vector<double> centred = ratios;
  const Doubt scatter = scatter_of(centred);
  Match all = alike.front();
  all.change.set_part(fmt::format("all {}", alike.size()));
  all.change.set_before(median(befores));
  all.change.set_after(all.change.before() * std::exp(median(ratios)));
  all.doubt = {std::numbers::pi / 2 * std::max(scatter.variance, own_variance / count) / count,
               scatter.freedom};
  if (rules.noise_percent) {
    // Noise between runs may move all parts together, so their number does not lessen it.
    all.doubt = combined(*all.doubt, doubt_between_runs(rules));
  }
  // The scatter replaces a part's own doubt only where it is clearly more than the samples explain.
  // Otherwise chance alone would widen half of the intervals.
  const bool is_wider = scatter.variance > 2 * own_variance / count;
  for (Match& match : alike) {
    if (!match.doubt || (is_wider && scatter.variance > match.doubt->variance)) {
      match.doubt = scatter;
    }
  }
  alike.insert(alike.begin(), std::move(all));
}

// The intervals have Bonferroni's correction, which holds however the comparisons depend on each
// other.
void conclude_match(Match& match, size_t comparisons, const ComparisonRules& rules) {
  const auto percent = [](double log_ratio) { return 100 * std::expm1(log_ratio); };
  const double change = match.log_ratio();
  match.change.set_change_percent(percent(change));
  if (!match.doubt) {
    match.change.set_result(pb::CHANGE_KIND_UNKNOWN);
    return;
  }
  const double margin =
      -boost::math::quantile(boost::math::students_t(match.doubt->freedom),
                             kFalseAlarmRate / 2 / static_cast<double>(comparisons)) *
      std::sqrt(match.doubt->variance);
  match.change.set_low_percent(percent(change - margin));
  match.change.set_high_percent(percent(std::min(change + margin, 20.0)));
  if (std::abs(change) <= margin) {
    match.change.set_result(pb::CHANGE_KIND_WITHIN_NOISE);
  } else if (std::abs(percent(change)) < rules.tolerance_percent) {
    match.change.set_result(pb::CHANGE_KIND_WITHIN_TOLERANCE);
  } else {
    match.change.set_result((change > 0) == match.higher_is_better ? pb::CHANGE_KIND_IMPROVEMENT
                                                                   : pb::CHANGE_KIND_REGRESSION);
  }
}

}  // namespace fabricbench
