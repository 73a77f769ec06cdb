#include "controller/history/demands.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace fabricbench {
namespace {

// A figure that is worked out anew in each run may differ by this share and still be the same.
constexpr double kRoundingShare = 1e-6;

std::string describe_miss(const Figure& figure, std::optional<double> value, const char* bound,
                          double limit) {
  return fmt::format("{} is {}, and must be {} {:.10g}", describe(figure),
                     value ? fmt::format("{:.10g}", *value) : "absent", bound, limit);
}

pb::Limit& add_limit_on(const Figure& figure, pb::Demand& demand) {
  pb::Limit& limit = *demand.add_limits();
  limit.set_figure(figure.kind);
  if (!figure.name.empty()) {
    limit.set_name(figure.name);
  }
  return limit;
}

bool has_a_measurement(const Demands& demands) {
  return std::ranges::any_of(demands.by_check(),
                             [](const auto& entry) { return is_measurement(entry.first); });
}

}  // namespace

std::optional<std::string> unmet_limit(const Limits& limits, const Figures& figures) {
  // Upper limits first: a tolerance that is too wide is the plainest reason to give for a refusal.
  for (const auto& [figure, limit] : limits.at_most) {
    const auto value = lookup(figures, figure);
    const bool is_met = value && *value <= limit + (kRoundingShare * std::abs(limit));
    if (!is_met) {
      return describe_miss(figure, value, "at most", limit);
    }
  }
  for (const auto& [figure, limit] : limits.at_least) {
    const auto value = lookup(figures, figure);
    const bool is_met = value && *value >= limit - (kRoundingShare * std::abs(limit));
    if (!is_met) {
      return describe_miss(figure, value, "at least", limit);
    }
  }
  return std::nullopt;
}

Demands::Demands(const pb::Fault& fault) {
  for (const pb::Demand& demand : fault.demands()) {
    const Check check(demand.check());
    add(check);
    for (const pb::Limit& limit : demand.limits()) {
      if (limit.has_at_least()) {
        at_least(check, {limit.figure(), limit.name()}, limit.at_least());
      }
      if (limit.has_at_most()) {
        at_most(check, {limit.figure(), limit.name()}, limit.at_most());
      }
    }
  }
}

void Demands::store_in(pb::Fault& fault) const {
  fault.clear_demands();
  for (const auto& [check, limits] : by_check_) {
    pb::Demand& demand = *fault.add_demands();
    *demand.mutable_check() = *check;
    for (const auto& [figure, limit] : limits.at_least) {
      add_limit_on(figure, demand).set_at_least(limit);
    }
    for (const auto& [figure, limit] : limits.at_most) {
      add_limit_on(figure, demand).set_at_most(limit);
    }
  }
}

void Demands::at_least(const Check& check, const Figure& figure, double limit) {
  double& kept = by_check_[check].at_least.try_emplace(figure, limit).first->second;
  kept = std::max(kept, limit);
}

void Demands::at_most(const Check& check, const Figure& figure, double limit) {
  double& kept = by_check_[check].at_most.try_emplace(figure, limit).first->second;
  kept = std::min(kept, limit);
}

void Demands::add(const Demands& other) {
  for (const auto& [check, limits] : other.by_check_) {
    add(check);
    for (const auto& [figure, limit] : limits.at_least) {
      at_least(check, figure, limit);
    }
    for (const auto& [figure, limit] : limits.at_most) {
      at_most(check, figure, limit);
    }
  }
}

bool share_a_measurement(const Demands& a, const Demands& b) {
  if (!has_a_measurement(a)) {
    return !has_a_measurement(b);
  }
  return std::ranges::any_of(a.by_check(), [&](const auto& entry) {
    return is_measurement(entry.first) && b.by_check().contains(entry.first);
  });
}

}  // namespace fabricbench
