#include <algorithm>
#include <set>

#include "controller/simulate/fabric_model.h"
#include "tests/scoring/random_scenario.h"

namespace fabricbench {
namespace {

constexpr double kSmallestVisibleShare = 0.93;
constexpr int kWitnessesPerLevel = 3;

// Enough nodes that every way of passing through or around the faults is a pair of them.
std::vector<int> witnesses_of(const Scenario& scenario) {
  std::set<int> nodes = {0};
  for (const PlantedFault& fault : scenario.faults) {
    nodes.insert(
        {fault.node, fault.peer, fault.place.index * scenario.nodes_per_switch(fault.place.level)});
  }
  for (int level = scenario.top_level(); level >= 0; --level) {
    const int step = level == 0 ? 1 : scenario.nodes_per_switch(level - 1);
    for (const int node : to_vector(nodes)) {
      const SwitchPlace place{level, scenario.switch_above(node, level)};
      const int first = place.index * scenario.nodes_per_switch(level);
      for (int i = 0; i < kWitnessesPerLevel && i * step < scenario.nodes_beneath(place); ++i) {
        nodes.insert(first + (i * step));
      }
    }
  }
  return to_vector(nodes);
}

// A fault that shows only under load counts as if it held back each flow.
double share_left(const FabricModel& model, const std::vector<PlantedFault>& faults,
                  const Flow& flow) {
  double loss = 0;
  for (const PlantedFault& fault : faults) {
    const bool crosses = model.crosses(fault, flow) ||
                         (fault.loss == 1 && model.crosses(fault, {flow.to, flow.from, flow.rail}));
    loss = std::max(loss, crosses ? fault.loss : 0);
  }
  return 1 - loss;
}

bool looks_the_same(const Scenario& scenario, const std::vector<PlantedFault>& others,
                    const std::vector<int>& witnesses) {
  const FabricModel model(scenario);
  for (const int from : witnesses) {
    for (const int to : witnesses) {
      for (int rail = 0; rail < scenario.rails && from != to; ++rail) {
        const auto [low, high] = std::minmax({share_left(model, scenario.faults, {from, to, rail}),
                                              share_left(model, others, {from, to, rail})});
        if (low < kSmallestVisibleShare * high) {
          return false;
        }
      }
    }
  }
  return true;
}

// The same loss on each part near it.
std::vector<PlantedFault> moved(const Scenario& scenario, const PlantedFault& fault,
                                const std::vector<int>& witnesses) {
  std::vector<PlantedFault> faults;
  const auto add = [&](pb::FindingKind kind, const SwitchPlace& place) {
    const auto is_it = [&](const PlantedFault& other) {
      return other.kind == kind && other.place == place;
    };
    if (!is_it(fault) && std::ranges::none_of(faults, is_it)) {
      faults.push_back({.kind = kind, .place = place, .rail = fault.rail, .loss = fault.loss});
    }
  };
  for (const int node : witnesses) {
    for (int level = 0; level < scenario.top_level(); ++level) {
      add(pb::FINDING_KIND_UPLINK, {level, scenario.switch_above(node, level)});
      add(pb::FINDING_KIND_SWITCH, {level, scenario.switch_above(node, level)});
    }
  }
  if (scenario.top_level() > 0) {
    add(pb::FINDING_KIND_SWITCH, {scenario.top_level(), 0});
  }
  if (fault.kind == pb::FINDING_KIND_NODE) {
    for (int rail = 0; rail < scenario.rails; ++rail) {
      faults.push_back({.node = fault.node, .rail = rail, .loss = fault.loss});
    }
  }
  return faults;
}

}  // namespace

bool is_ambiguous(const Scenario& scenario) {
  const std::vector<int> witnesses = witnesses_of(scenario);
  for (size_t i = 0; i < scenario.faults.size(); ++i) {
    std::vector<PlantedFault> others = scenario.faults;
    for (const PlantedFault& twin : moved(scenario, scenario.faults[i], witnesses)) {
      others[i] = twin;
      if (looks_the_same(scenario, others, witnesses)) {
        return true;
      }
    }
    others[i].loss = 0;
    if (looks_the_same(scenario, others, witnesses)) {
      return true;
    }
  }
  return false;
}

}  // namespace fabricbench
