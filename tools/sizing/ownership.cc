#include "tools/sizing/ownership.h"

#include <algorithm>
#include <cmath>

#include "common/error.h"
#include "domain/hardware/accelerators.h"
#include "tools/sizing/prediction.h"

namespace fabricbench::sizing {
namespace {

constexpr double kHoursPerYear = 8766;
// A server's processors, memory, NICs, fans and supplies add this much to its accelerators' power.
constexpr double kNodePowerFactor = 1.8;

void predict_capability(const CostStudy& study, const CostSystem& system,
                        const RunFetcher& fetch_run, Capability& capability, Basis& basis) {
  Deployment deployment = *study.workload;
  deployment.hardware = system.hardware;
  if (deployment.training) {
    deployment.training->gpus = system.gpus.value_or(deployment.training->gpus);
  }
  const std::optional<pb::Run> run =
      system.from_run.empty() ? std::nullopt : std::optional(fetch_run(system.from_run));
  pb::Prediction prediction;
  try {
    prediction = predict(deployment, run ? &*run : nullptr);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::bad_input) {
      throw;
    }
    capability.obstacle = error.what();
    return;
  }
  const pb::ParallelLayout& strategy = prediction.layouts(0);
  const double replicas = deployment.inference ? strategy.data_parallel() : 1;
  capability.gpus = strategy.gpus() / replicas;
  capability.tokens_per_s = strategy.tokens_per_s() / replicas;
  if (deployment.inference) {
    capability.output_token_s = strategy.time_per_output_token_s();
  }
  for (const pb::ModelInput& input : prediction.inputs()) {
    if (input.name() == "gpus_per_node") {
      capability.gpus_per_node = input.value();
    }
    if (input.name() == "gpus_per_node" || input.provenance() != pb::PROVENANCE_ASSUMED) {
      basis.use(system.name + "." + input.name(), input.value(), input.provenance(),
                input.source());
    }
  }
  basis.use(system.name + ".tokens_per_s", *capability.tokens_per_s, pb::PROVENANCE_ASSUMED,
            fmt::format("predicted for {} GPUs, with the assumptions that `predict` lists",
                        capability.gpus));
  for (const std::string& note : prediction.notes()) {
    basis.notes.push_back(system.name + ": " + note);
  }
}

void complete_figures(CostSystem& system, const Capability& capability, Basis& basis) {
  for (const auto& [key, value] : system.figures) {
    basis.use(system.name + "." + key, value, pb::PROVENANCE_GIVEN, "");
  }
  const auto assume = [&](const std::string& key, double value, const std::string& reason) {
    if (system.figures.try_emplace(key, value).second) {
      basis.use(system.name + "." + key, value, pb::PROVENANCE_ASSUMED, reason);
    }
  };
  const Accelerator* known = find_accelerator(system.hardware.accelerator);
  if (known != nullptr && known->power_w) {
    assume("node_power_w", kNodePowerFactor * capability.gpus_per_node * *known->power_w,
           fmt::format("{} x the boards' datasheet power", kNodePowerFactor));
  }
  if (system.figures.contains("node_price")) {
    assume("upkeep_per_year", 0, "none was given");
    if (!system.figures.contains("node_power_w")) {
      fail(ErrorKind::bad_input, "{} needs node_power_w, since the catalogue has no power for it",
           system.name);
    }
  }
}

// Fills in the size, speed and power of an option, and none of its costs.
pb::CostOption describe_option(const Figures& shared, const CostSystem& system,
                               const Capability& capability, const std::string& acquisition) {
  pb::CostOption option;
  option.set_name(fmt::format("{} ({})", system.name, acquisition));
  option.set_system(system.name);
  option.set_acquisition(acquisition);
  if (!capability.obstacle.empty()) {
    option.add_unmet(capability.obstacle);
    return option;
  }
  // The slack keeps rounding from adding a replica.
  const double replicas =
      capability.demand_tokens_per_s
          ? std::max(1.0,
                     std::ceil((*capability.demand_tokens_per_s / *capability.tokens_per_s) - 1e-9))
          : 1;
  option.set_gpus(static_cast<std::uint32_t>(std::min(replicas * capability.gpus, 4e9)));
  if (capability.tokens_per_s) {
    option.set_tokens_per_s(replicas * *capability.tokens_per_s);
  }
  if (capability.output_token_s) {
    option.set_time_per_output_token_s(*capability.output_token_s);
  }
  if (capability.training_tokens) {
    option.set_time_to_train_days(*capability.training_tokens / option.tokens_per_s() / 86400);
  }
  if (const auto node_w = lookup(system.figures, "node_power_w")) {
    // Nodes are bought whole, and rented by the GPU.
    const double nodes = option.gpus() / capability.gpus_per_node;
    option.set_power_kw((acquisition == "own" ? std::ceil(nodes) : nodes) * *node_w / 1e3 *
                        lookup(shared, "pue").value_or(1));
  }
  return option;
}

void set_total(double total, const Figures& shared, const Capability& capability,
               pb::CostOption& option) {
  const double used_hours = shared.at("years") * kHoursPerYear * shared.at("utilisation");
  option.set_total_cost(total);
  option.set_cost_per_gpu_hour(total / used_hours / option.gpus());
  if (option.has_tokens_per_s()) {
    // Capacity beyond the demand serves no one.
    const double tokens =
        used_hours * 3600 * capability.demand_tokens_per_s.value_or(option.tokens_per_s());
    option.set_cost_per_million_tokens(total / tokens * 1e6);
    if (capability.training_tokens) {
      option.set_cost_per_training_run(total / tokens * *capability.training_tokens);
    }
  }
}

}  // namespace

Capability assess_system(const CostStudy& study, CostSystem& system, const RunFetcher& fetch_run,
                         Basis& basis) {
  Capability capability;
  if (study.workload && !system.tokens_per_s) {
    predict_capability(study, system, fetch_run, capability, basis);
  } else {
    capability.gpus_per_node = basis.given_or_assumed(
        system.name + ".gpus_per_node", system.hardware.gpus_per_node, 8, "the usual server");
    capability.gpus = real(*system.gpus);
    capability.tokens_per_s = system.tokens_per_s;
  }
  if (system.tokens_per_s) {
    basis.use(system.name + ".tokens_per_s", *system.tokens_per_s, pb::PROVENANCE_GIVEN, "");
  }
  if (study.workload && study.workload->training) {
    capability.training_tokens = study.workload->training->tokens;
  } else if (study.workload) {
    const InferenceWorkload& inference = *study.workload->inference;
    if (inference.requests_per_s) {
      capability.demand_tokens_per_s = *inference.requests_per_s * real(inference.output_tokens);
    }
    if (system.tokens_per_s && (inference.max_first_token_s || inference.max_output_token_s)) {
      basis.notes.push_back(system.name + ": its tokens_per_s is taken to meet the objective");
    }
  }
  if (capability.obstacle.empty()) {
    complete_figures(system, capability, basis);
  }
  return capability;
}

std::vector<pb::CostOption> price_system(const Figures& shared, const CostSystem& system,
                                         const Capability& capability) {
  const double years = shared.at("years");
  const double utilisation = shared.at("utilisation");
  std::vector<pb::CostOption> options;
  if (const auto price = lookup(system.figures, "node_price")) {
    pb::CostOption& own = options.emplace_back(describe_option(shared, system, capability, "own"));
    if (own.has_gpus()) {
      const double power_share = std::lerp(shared.at("idle_power"), 1.0, utilisation);
      own.set_purchase_cost(std::ceil(own.gpus() / capability.gpus_per_node) * *price);
      own.set_upkeep_cost(own.purchase_cost() * system.figures.at("upkeep_per_year") * years);
      own.set_energy_cost(own.power_kw() * power_share * years * kHoursPerYear *
                          shared.at("electricity_per_kwh"));
      set_total(own.purchase_cost() + own.upkeep_cost() + own.energy_cost(), shared, capability,
                own);
    }
  }
  if (const auto rate = lookup(system.figures, "rent_per_gpu_hour")) {
    pb::CostOption& rent =
        options.emplace_back(describe_option(shared, system, capability, "rent"));
    if (rent.has_gpus()) {
      rent.set_rent_cost(rent.gpus() * *rate * years * kHoursPerYear *
                         (system.reserved ? 1 : utilisation));
      set_total(rent.rent_cost(), shared, capability, rent);
    }
  }
  return options;
}

std::optional<pb::BreakEven> break_even(const Figures& shared, const CostSystem& system,
                                        const Capability& capability) {
  const std::vector<pb::CostOption> options = price_system(shared, system, capability);
  if (options.size() < 2 || !capability.obstacle.empty()) {
    return std::nullopt;
  }
  // What owning saves is linear in the utilisation, and in time.
  const auto saving_at = [&](double utilisation) {
    Figures varied = shared;
    varied["utilisation"] = utilisation;
    const auto both = price_system(varied, system, capability);
    return both[1].total_cost() - both[0].total_cost();
  };
  const double busy = saving_at(1);
  const double idle = (2 * saving_at(0.5)) - busy;
  pb::BreakEven even;
  even.set_system(system.name);
  if (busy > 0) {
    even.set_utilisation(idle >= 0 ? 0 : idle / (idle - busy));
  } else if (idle > 0) {
    even.set_below_utilisation(idle / (idle - busy));
  }
  const pb::CostOption& own = options[0];
  const double running = options[1].total_cost() - own.upkeep_cost() - own.energy_cost();
  if (running > 0) {
    even.set_months(12 * shared.at("years") * own.purchase_cost() / running);
  }
  return even;
}

}  // namespace fabricbench::sizing
