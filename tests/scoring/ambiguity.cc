#include <algorithm>
#include <set>

#include "tests/scoring/random_scenario.h"
#include "tools/simulate/fabric_model.h"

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

double share_left(const FabricModel& model, const std::vector<PlantedFault>& faults,
                  const Flow& flow) {
  double loss = 0;
  for (const PlantedFault& fault : faults) {
    const bool crosses =
        model.crosses(fault, flow) || (fault.loss == 1 && model.crosses(fault, flow.reversed()));
    if (crosses && !fault.under_load) {
      loss = std::max(loss, fault.loss);
    }
  }
  return 1 - loss;
}

bool differ(double one, double other) {
  return std::min(one, other) < kSmallestVisibleShare * std::max(one, other);
}

bool pairs_differ(const Scenario& scenario, const std::vector<PlantedFault>& others,
                  const std::vector<int>& witnesses) {
  const FabricModel model(scenario);
  for (const int from : witnesses) {
    for (const int to : witnesses) {
      if (from == to) {
        continue;
      }
      for (int rail = 0; rail < scenario.rails; ++rail) {
        if (differ(share_left(model, scenario.faults, {from, to, rail}),
                   share_left(model, others, {from, to, rail}))) {
          return true;
        }
      }
    }
  }
  return false;
}

// What all nodes of one switch carry to those of a sibling, on each set of rails that share
// uplinks.
std::vector<double> loads_between(Scenario scenario, const SwitchPlace& one,
                                  const SwitchPlace& other) {
  scenario.noise = scenario.outliers = 0;
  const int size = scenario.nodes_per_switch(one.level);
  const int count = std::min(scenario.nodes_beneath(one), scenario.nodes_beneath(other));
  std::vector<Flow> flows;
  for (int i = 0; i < count; ++i) {
    for (int rail = 0; rail < scenario.rails; ++rail) {
      flows.push_back({(one.index * size) + (i * scenario.nodes_beneath(one) / count),
                       (other.index * size) + (i * scenario.nodes_beneath(other) / count), rail});
    }
  }
  std::vector<double> sums(scenario.rail_optimised ? scenario.rails : 1);
  const std::vector<FlowReading> readings = FabricModel(scenario).measure(flows);
  for (size_t i = 0; i < flows.size(); ++i) {
    sums[flows[i].rail % sums.size()] += readings[i].forward_gb_per_s;
  }
  return sums;
}

// Loads between a switch whose uplinks lack capacity in either scenario, and its siblings.
bool loads_differ(const Scenario& scenario, const std::vector<PlantedFault>& others) {
  Scenario changed = scenario;
  changed.faults = others;
  std::vector<PlantedFault> faults = scenario.faults;
  faults.insert(faults.end(), others.begin(), others.end());
  std::erase_if(faults, [](const PlantedFault& fault) { return !fault.under_load; });
  return std::ranges::any_of(faults, [&](const PlantedFault& fault) {
    const int level = fault.place.level;
    const auto parent_of = [&](int index) {
      return scenario.switch_above(index * scenario.nodes_per_switch(level), level + 1);
    };
    for (int index = 0; index < scenario.switch_count(level); ++index) {
      if (index != fault.place.index && parent_of(index) == parent_of(fault.place.index) &&
          !std::ranges::equal(loads_between(scenario, fault.place, {level, index}),
                              loads_between(changed, fault.place, {level, index}),
                              std::not_fn(differ))) {
        return true;
      }
    }
    return false;
  });
}

bool looks_the_same(const Scenario& scenario, const std::vector<PlantedFault>& others,
                    const std::vector<int>& witnesses) {
  return !pairs_differ(scenario, others, witnesses) && !loads_differ(scenario, others);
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
      faults.push_back({.kind = kind,
                        .place = place,
                        .rail = fault.rail,
                        .loss = fault.loss,
                        .under_load = fault.under_load && kind == pb::FINDING_KIND_UPLINK});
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
