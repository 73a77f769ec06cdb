#include "tools/simulate/fabric_model.h"

#include <algorithm>
#include <boost/random/normal_distribution.hpp>
#include <cmath>
#include <numeric>

namespace fabricbench {
namespace {

// NCCL's share of a NIC's signalling rate.
constexpr double kWireEfficiency = 0.94;
constexpr double kHostGbPerS = 52;
constexpr double kLeafLatencyUs = 6;
constexpr double kLatencyPerLevelUs = 1;
// The greediest flow on a full link may get this many times the share of the meekest.
constexpr double kUnfairness = 7;
// An outlier keeps from 30 to 90% of its rate.
constexpr double kOutlierLeastShare = 0.3;
constexpr double kOutlierShareRange = 0.6;

bool is_on_rail(const PlantedFault& fault, int rail) { return fault.rail.value_or(rail) == rail; }

}  // namespace

double uniform_share(std::mt19937_64& random) {
  return static_cast<double>(random() >> 11U) * 0x1p-53;
}

double noisy_reading(double value, const Scenario& scenario, std::mt19937_64& random) {
  const double deviation = boost::random::normal_distribution<>()(random);
  return value * std::max(0.01, 1 + (scenario.noise * deviation));
}

double draw_luck(const Scenario& scenario, std::mt19937_64& random) {
  const bool is_outlier = uniform_share(random) < scenario.outliers;
  return is_outlier ? kOutlierLeastShare + (kOutlierShareRange * uniform_share(random)) : 1;
}

FabricModel::FabricModel(const Scenario& scenario) : scenario_(scenario), random_(scenario.seed) {}

double FabricModel::best_gb_per_s() const {
  return kWireEfficiency * scenario_.link_gbit_per_s / 8;
}

int FabricModel::meeting_level(const Flow& flow) const {
  int level = 0;
  while (scenario_.switch_above(flow.from, level) != scenario_.switch_above(flow.to, level)) {
    ++level;
  }
  return level;
}

bool FabricModel::crosses(const PlantedFault& fault, const Flow& flow) const {
  if (!is_on_rail(fault, flow.rail)) {
    return false;
  }
  const auto is_beneath = [&](int node) {
    return scenario_.switch_above(node, fault.place.level) == fault.place.index;
  };
  switch (fault.kind) {
    case pb::FINDING_KIND_RAIL:
      return true;
    case pb::FINDING_KIND_PATH:
      return std::minmax(flow.from, flow.to) == std::minmax(fault.node, fault.peer);
    case pb::FINDING_KIND_SWITCH:
      return (is_beneath(flow.from) || is_beneath(flow.to)) &&
             meeting_level(flow) >= fault.place.level;
    case pb::FINDING_KIND_UPLINK:
      return is_beneath(flow.from) != is_beneath(flow.to);
    default:
      return (flow.from == fault.node && fault.direction != Direction::receive) ||
             (flow.to == fault.node && fault.direction != Direction::send);
  }
}

// The worst part on the way sets the rate.
double FabricModel::lone_gb_per_s(const Flow& flow) const {
  double loss = 0;
  for (const PlantedFault* fault : active_) {
    if ((!fault->under_load || fault->loss == 1) && crosses(*fault, flow)) {
      loss = std::max(loss, fault->loss);
    }
  }
  double rate = best_gb_per_s() * (1 - loss);
  for (int level = meeting_level(flow); level > 0; --level) {
    rate *= 1 - scenario_.longer_path_loss;
  }
  return rate;
}

// In each direction. Uplinks that the rails share have the sum over the rails. A switch that is
// partly filled has the uplinks of a full one.
double FabricModel::capacity_gb_per_s(const SwitchPlace& place, int rail) const {
  double loss = 0;
  for (const PlantedFault* fault : active_) {
    const bool own = fault->kind == pb::FINDING_KIND_UPLINK && fault->place == place;
    if (is_on_rail(*fault, rail) && (own || fault->kind == pb::FINDING_KIND_RAIL)) {
      loss = std::max(loss, fault->loss);
    }
  }
  return scenario_.nodes_per_switch(place.level) / scenario_.oversubscription * best_gb_per_s() *
         std::pow(1 - scenario_.longer_path_loss, place.level + 1) * (1 - loss);
}

// Weighted max-min shares, with weights drawn anew each time.
void FabricModel::share_link(double capacity, const std::vector<size_t>& users,
                             std::vector<double>& rates) {
  double demand = 0;
  for (const size_t user : users) {
    demand += rates[user];
  }
  if (demand <= capacity * (1 + 1e-9)) {
    return;
  }
  std::vector<std::pair<double, size_t>> weighted;
  double total_weight = 0;
  for (const size_t user : users) {
    total_weight += weighted.emplace_back(1 + ((kUnfairness - 1) * uniform()), user).first;
  }
  std::ranges::sort(weighted, {}, [&](const auto& one) { return rates[one.second] / one.first; });
  for (const auto& [weight, user] : weighted) {
    rates[user] = std::min(rates[user], std::max(0.0, capacity) * weight / total_weight);
    capacity -= rates[user];
    total_weight -= weight;
  }
}

void FabricModel::share_uplinks(std::span<const Flow> flows, std::vector<double>& rates) {
  // A plane is a set of rails that share uplinks: each rail alone, or all of them.
  const int planes = scenario_.rail_optimised ? scenario_.rails : 1;
  for (int level = 0; level < scenario_.top_level(); ++level) {
    for (const bool upward : {true, false}) {
      // The flows on each uplink in this direction, by switch and plane.
      std::vector<std::vector<size_t>> users(static_cast<size_t>(scenario_.switch_count(level)) *
                                             planes);
      for (size_t i = 0; i < flows.size(); ++i) {
        const int from = scenario_.switch_above(flows[i].from, level);
        const int to = scenario_.switch_above(flows[i].to, level);
        if (from != to) {
          users[((upward ? from : to) * planes) + (flows[i].rail % planes)].push_back(i);
        }
      }
      for (int link = 0; link < static_cast<int>(users.size()); ++link) {
        if (users[link].empty()) {
          continue;
        }
        double capacity = 0;
        for (int rail = link % planes; rail < scenario_.rails; rail += planes) {
          capacity += capacity_gb_per_s({level, link / planes}, rail);
        }
        share_link(capacity, users[link], rates);
      }
    }
  }
}

std::vector<FlowReading> FabricModel::measure(std::span<const Flow> flows) {
  active_.clear();
  for (const PlantedFault& fault : scenario_.faults) {
    if (uniform() < fault.active) {
      active_.push_back(&fault);
    }
  }
  std::vector<Flow> reversed;
  std::vector<double> forward;
  std::vector<double> reverse;
  for (const Flow& flow : flows) {
    reversed.push_back(flow.reversed());
    forward.push_back(lone_gb_per_s(flow));
    reverse.push_back(lone_gb_per_s(reversed.back()));
    // Acknowledgements need the other direction.
    if (forward.back() == 0 || reverse.back() == 0) {
      forward.back() = reverse.back() = 0;
    }
  }
  share_uplinks(flows, forward);
  share_uplinks(reversed, reverse);

  std::vector<FlowReading> readings;
  readings.reserve(flows.size());
  for (size_t i = 0; i < flows.size(); ++i) {
    const double luck = draw_luck(scenario_, random_);
    readings.push_back(
        {.forward_gb_per_s = noisy(forward[i] * luck),
         .reverse_gb_per_s = noisy(reverse[i] * luck),
         .latency_us = noisy(kLeafLatencyUs + (kLatencyPerLevelUs * meeting_level(flows[i])))});
  }
  return readings;
}

double FabricModel::host_gb_per_s(int node, int rail) {
  double loss = 0;
  for (const PlantedFault* fault : active_) {
    if (fault->kind == pb::FINDING_KIND_GPU_LINK && fault->node == node && fault->rail == rail) {
      loss = std::max(loss, fault->loss);
    }
  }
  return noisy(kHostGbPerS * (1 - loss));
}

}  // namespace fabricbench
