#include "tools/sizing/decision.h"

#include <algorithm>
#include <cmath>

#include "common/error.h"
#include "common/text.h"
#include "common/units.h"

namespace fabricbench::sizing {
namespace {

constexpr double kIdlePowerShare = 0.2;
// An input is moved by up to a hundredfold each way, in steps of about 5%.
constexpr double kWidestFactor = 100;
constexpr int kSensitivitySteps = 96;

std::optional<double> present(bool has, double value) {
  return has ? std::optional(value) : std::nullopt;
}

std::optional<double> required_figure(const pb::CostOption& option, const std::string& key) {
  if (key == "max_total_cost") {
    return option.total_cost();
  }
  if (key == "max_gpus") {
    return option.gpus();
  }
  if (key == "max_power_kw") {
    return present(option.has_power_kw(), option.power_kw());
  }
  if (key == "min_tokens_per_s") {
    return present(option.has_tokens_per_s(), option.tokens_per_s());
  }
  if (key == "max_days_to_train") {
    return present(option.has_time_to_train_days(), option.time_to_train_days());
  }
  return present(option.has_cost_per_million_tokens(), option.cost_per_million_tokens());
}

// What cannot be checked is not met.
void check_requirements(const Figures& requirements, pb::CostOption& option) {
  for (const auto& [key, limit] : requirements) {
    const auto value = required_figure(option, key);
    if (!value) {
      option.add_unmet(key + " cannot be checked: the file does not give what it needs");
    } else if (key.starts_with("min") ? *value < limit : *value > limit) {
      option.add_unmet(
          fmt::format("{} is {}, and it has {}", key, format_number(limit), format_number(*value)));
    }
  }
}

// Everything that the choice depends on.
struct Situation {
  CostStudy study;
  std::vector<Capability> capabilities;
  // Every system has a throughput, so cost is by the token and not in total.
  bool by_token = true;

  // Lower is better.
  std::optional<double> burden(const pb::CostOption& option, const std::string& criterion) const {
    if (criterion == "cost") {
      return by_token ? option.cost_per_million_tokens() : option.total_cost();
    }
    if (criterion == "throughput") {
      return option.has_tokens_per_s() ? std::optional(1 / option.tokens_per_s()) : std::nullopt;
    }
    if (criterion == "power") {
      return present(option.has_power_kw(), option.power_kw());
    }
    if (criterion == "latency") {
      return present(option.has_time_per_output_token_s(), option.time_per_output_token_s());
    }
    return option.gpus();
  }

  // Best first; those that miss a requirement come last.
  std::vector<pb::CostOption> ranked() const {
    std::vector<pb::CostOption> options;
    for (size_t i = 0; i < capabilities.size(); ++i) {
      for (pb::CostOption& option :
           price_system(study.figures, study.systems[i], capabilities[i])) {
        if (option.has_gpus()) {
          check_requirements(study.requirements, option);
        }
        options.push_back(std::move(option));
      }
    }
    score(options);
    std::ranges::stable_sort(options, {}, [&](const pb::CostOption& option) {
      return std::tuple(!option.has_gpus(), !option.unmet().empty(), -option.score(),
                        *burden(option, "cost"));
    });
    return options;
  }

  std::string choice() const {
    const std::vector<pb::CostOption> options = ranked();
    return options.front().unmet().empty() ? options.front().name() : "none";
  }

  double total_weight() const {
    double total = 0;
    for (const auto& [criterion, weight] : study.weights) {
      total += weight;
    }
    return total;
  }

  // On each criterion an option gets the best figure over its own, so the best of all would get 1.
  void score(std::vector<pb::CostOption>& options) const {
    for (const auto& [criterion, weight] : study.weights) {
      std::optional<double> best;
      for (const pb::CostOption& option : options) {
        const auto own = burden(option, criterion);
        if (option.has_gpus() && !own) {
          fail(ErrorKind::bad_input, "{} has a weight, but {} has no figure for it", criterion,
               option.system());
        }
        if (option.unmet().empty()) {
          best = std::min(best.value_or(*own), *own);
        }
      }
      for (pb::CostOption& option : options) {
        if (option.unmet().empty()) {
          option.set_score(option.score() +
                           (weight / total_weight() * *best / *burden(option, criterion)));
        }
      }
    }
  }
};

void mark_pareto_front(const Situation& situation, pb::CostComparison& comparison) {
  std::vector<pb::CostOption*> eligible;
  for (pb::CostOption& option : *comparison.mutable_options()) {
    if (option.unmet().empty()) {
      eligible.push_back(&option);
    }
  }
  const bool has_demand = situation.capabilities.front().demand_tokens_per_s.has_value();
  const auto& workload = situation.study.workload;
  const bool has_objective =
      workload && workload->inference && workload->inference->max_output_token_s;
  for (const std::string& criterion : cost_criteria()) {
    // Unless it has a weight, a criterion is left out where beating the demand or the objective
    // gains nothing. The number of GPUs is already in the cost.
    const bool settled = criterion == "gpus" || (criterion == "throughput" && has_demand) ||
                         (criterion == "latency" && has_objective);
    const bool matters = !settled || situation.study.weights.contains(criterion);
    if (matters && std::ranges::all_of(eligible, [&](const pb::CostOption* option) {
          return situation.burden(*option, criterion).has_value();
        })) {
      comparison.add_criteria(criterion);
    }
  }
  const auto no_worse = [&](const pb::CostOption* a, const pb::CostOption* b) {
    return std::ranges::all_of(comparison.criteria(), [&](const std::string& criterion) {
      return situation.burden(*a, criterion) <= situation.burden(*b, criterion);
    });
  };
  for (pb::CostOption* option : eligible) {
    option->set_on_pareto_front(std::ranges::none_of(eligible, [&](const pb::CostOption* other) {
      return no_worse(other, option) && !no_worse(option, other);
    }));
  }
}

// The first value on the way from `input` to `limit` at which the choice differs, and that choice.
// `input` is part of the situation, and is put back.
std::optional<std::pair<double, std::string>> turning_point(const Situation& situation,
                                                            double& input, double limit) {
  const double start = input;
  const std::string choice = situation.choice();
  const auto choice_at = [&](double value) {
    input = value;
    std::string chosen = situation.choice();
    input = start;
    return chosen;
  };
  double same = start;
  for (int step = 1; step <= kSensitivitySteps; ++step) {
    double other = start * std::pow(limit / start, static_cast<double>(step) / kSensitivitySteps);
    if (choice_at(other) == choice) {
      same = other;
      continue;
    }
    for (int halving = 0; halving < 20; ++halving) {
      const double middle = (same + other) / 2;
      if (choice_at(middle) == choice) {
        same = middle;
      } else {
        other = middle;
      }
    }
    return std::pair(other, choice_at(other));
  }
  return std::nullopt;
}

void add_sensitivity(Situation& situation, pb::CostComparison& comparison) {
  const auto vary = [&](const std::string& name, double& input) {
    if (input <= 0) {
      return;
    }
    const bool is_share =
        name == "utilisation" || name == "idle_power" || name.ends_with(".upkeep_per_year");
    pb::CostSensitivity& entry = *comparison.add_sensitivity();
    entry.set_input(name);
    entry.set_value(input);
    if (const auto below =
            turning_point(situation, input, name == "pue" ? 1 : input / kWidestFactor)) {
      entry.set_low(below->first);
      entry.set_choice_below(below->second);
    }
    const double most = name == "years" ? kMostYears : input * kWidestFactor;
    if (const auto above = turning_point(situation, input, is_share ? 1 : most)) {
      entry.set_high(above->first);
      entry.set_choice_above(above->second);
    }
  };
  for (auto& [key, value] : situation.study.figures) {
    vary(key, value);
  }
  for (size_t i = 0; i < situation.capabilities.size(); ++i) {
    CostSystem& system = situation.study.systems[i];
    for (auto& [key, value] : system.figures) {
      vary(system.name + "." + key, value);
    }
    if (auto& rate = situation.capabilities[i].tokens_per_s) {
      vary(system.name + ".tokens_per_s", *rate);
    }
  }
  for (auto& [criterion, weight] : situation.study.weights) {
    vary("weights." + criterion, weight);
  }
}

}  // namespace

pb::CostComparison compare_costs(CostStudy study, const RunFetcher& fetch_run) {
  Basis basis;
  for (const auto& [key, value] : study.figures) {
    basis.use(key, value, pb::PROVENANCE_GIVEN, "");
  }
  if (study.figures.contains("electricity_per_kwh") &&
      study.figures.try_emplace("idle_power", kIdlePowerShare).second) {
    basis.use("idle_power", kIdlePowerShare, pb::PROVENANCE_ASSUMED, "of the power under load");
  }
  Situation situation{.study = std::move(study)};
  for (CostSystem& system : situation.study.systems) {
    const Capability& capability = situation.capabilities.emplace_back(
        assess_system(situation.study, system, fetch_run, basis));
    situation.by_token &= capability.tokens_per_s || !capability.obstacle.empty();
  }

  pb::CostComparison comparison;
  comparison.set_currency(situation.study.currency);
  comparison.set_years(situation.study.figures.at("years"));
  for (pb::CostOption& option : situation.ranked()) {
    *comparison.add_options() = std::move(option);
  }
  if (comparison.options(0).unmet().empty()) {
    comparison.set_choice(comparison.options(0).name());
  }
  mark_pareto_front(situation, comparison);
  for (const auto& [criterion, weight] : situation.study.weights) {
    (*comparison.mutable_weights())[criterion] = weight / situation.total_weight();
  }
  for (size_t i = 0; i < situation.capabilities.size(); ++i) {
    if (const auto even = break_even(situation.study.figures, situation.study.systems[i],
                                     situation.capabilities[i])) {
      *comparison.add_break_even() = *even;
    }
  }
  add_sensitivity(situation, comparison);
  if (!situation.by_token) {
    basis.notes.emplace_back("not every system has a throughput, so they are ranked by total cost");
  }
  basis.add_to(comparison);
  return comparison;
}

}  // namespace fabricbench::sizing
