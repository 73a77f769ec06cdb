#include "engine/fabric/diagnosis.h"

#include <algorithm>
#include <boost/pending/disjoint_sets.hpp>

namespace fabricbench {

Diagnosis::Diagnosis(const Layout& layout, std::span<const pb::Task* const> tasks,
                     const ProbeRules& rules)
    : layout_(layout), set_(read_probes(layout, tasks, rules)) {
  find_groups();
  std::vector<const Observation*> observations;
  observations.reserve(probes().size());
  for (const Probe& probe : probes()) {
    observations.push_back(&probe);
  }
  of_probes_ = explain(
      observations,
      [this](const Observation& seen, std::vector<FabricPart>& parts) {
        list_parts(seen.a, seen.b, seen.rail, parts);
      },
      !rules.imported);
  for (size_t i = 0; i < of_probes_.hypotheses.size(); ++i) {
    const Hypothesis& hypothesis = of_probes_.hypotheses[i];
    if (hypothesis.confirmed || !hypothesis.intermittent) {
      suspicions_[hypothesis.part] = static_cast<int>(i);
    }
  }
  find_proven_ports();
  find_disturbed_ports();
  loads_ = examine_loads(*this);
}

void Diagnosis::find_groups() {
  groups_.assign(layout_.port_count(), kNone);
  largest_group_by_rail_.assign(layout_.rail_count(), kNone);
  boost::disjoint_sets_with_storage<> sets(layout_.port_count());
  for (const Probe& probe : probes()) {
    if (probe.grade == Grade::good && layout_.leaf(probe.a) == kNone &&
        layout_.leaf(probe.b) == kNone) {
      sets.union_set(layout_.port_index(probe.a, probe.rail),
                     layout_.port_index(probe.b, probe.rail));
    }
  }
  for (int rail = 0; rail < layout_.rail_count(); ++rail) {
    std::map<size_t, std::vector<int>> members;
    for (const int node : layout_.unplaced()) {
      members[sets.find_set(layout_.port_index(node, rail))].push_back(node);
    }
    size_t largest = 0;
    for (const auto& [root, nodes] : members) {
      for (const int node : nodes.size() > 1 ? nodes : std::vector<int>{}) {
        groups_[layout_.port_index(node, rail)] = nodes.front();
      }
      if (nodes.size() > largest) {
        largest = nodes.size();
        largest_group_by_rail_[rail] = nodes.front();
      }
    }
  }
}

void Diagnosis::list_parts(int a, int b, int rail, std::vector<FabricPart>& parts) const {
  layout_.list_parts(a, b, rail, parts);
  const int group_a = groups_[layout_.port_index(a, rail)];
  const int group_b = groups_[layout_.port_index(b, rail)];
  if (group_a == kNone || group_b == kNone || group_a == group_b) {
    return;
  }
  // The boundary of the largest group would explain all the others' at once.
  for (const int group : {group_a, group_b}) {
    if (group != largest_group_by_rail_[rail]) {
      parts.push_back({FabricPartKind::boundary, group, 0, rail});
    }
  }
}

void Diagnosis::find_proven_ports() {
  proven_.assign(layout_.port_count(), false);
  for (size_t i = 0; i < probes().size(); ++i) {
    const Probe& probe = probes()[i];
    const int cause = of_probes_.explained_by[i];
    const FabricPartKind kind =
        cause == kNone ? FabricPartKind::path : of_probes_.hypotheses[cause].part.kind;
    const bool at_its_best =
        !probe.broken && (kind == FabricPartKind::switches || kind == FabricPartKind::rail);
    if (probe.grade == Grade::good || at_its_best) {
      proven_[layout_.port_index(probe.a, probe.rail)] = true;
      proven_[layout_.port_index(probe.b, probe.rail)] = true;
    }
  }
}

void Diagnosis::find_disturbed_ports() {
  disturbed_.assign(layout_.port_count(), false);
  for (const Probe& probe : probes()) {
    for (const pb::Rank& rank : probe.task->rank_details()) {
      const int node = rank.node() == probe.task->nodes(0) ? probe.a : probe.b;
      disturbed_[layout_.port_index(node, probe.rail)] =
          probe.excused && (probe.neighbour || !rank.disturbances().empty());
    }
  }
}

const Hypothesis* Diagnosis::suspicion(const FabricPart& part) const {
  const auto found = suspicions_.find(part);
  return found == suspicions_.end() ? nullptr : &of_probes_.hypotheses[found->second];
}

bool Diagnosis::is_masked(int node, int rail) const {
  const auto is_dead = [&](FabricPartKind kind, int index) {
    const Hypothesis* hypothesis = suspicion({kind, index, 0, rail});
    return hypothesis != nullptr && hypothesis->share == 0;
  };
  return is_dead(FabricPartKind::rail, 0) || is_dead(FabricPartKind::switches, layout_.leaf(node));
}

absl::flat_hash_set<FabricPart> Diagnosis::tested_parts() const {
  absl::flat_hash_set<FabricPart> tested;
  std::vector<FabricPart> parts;
  for (size_t i = 0; i < probes().size(); ++i) {
    const Probe& probe = probes()[i];
    const int cause = of_probes_.explained_by[i];
    const Hypothesis* blame = cause == kNone ? nullptr : &of_probes_.hypotheses[cause];
    const bool slow_rail = blame != nullptr && blame->part.kind == FabricPartKind::rail;
    if (probe.grade == Grade::good || slow_rail) {
      list_parts(probe.a, probe.b, probe.rail, parts);
      std::ranges::copy_if(parts, std::inserter(tested, tested.end()), is_composite);
    }
  }
  for (const Hypothesis& hypothesis : of_probes_.hypotheses) {
    if (is_composite(hypothesis.part)) {
      tested.insert(hypothesis.part);
      tested.insert(hypothesis.alternatives.begin(), hypothesis.alternatives.end());
    }
    if (hypothesis.part.kind == FabricPartKind::switches) {
      // Its links cannot be tested without it.
      tested.insert(uplink_part(hypothesis.part.a, hypothesis.part.rail));
      for (const int child : layout_.switches()[hypothesis.part.a].children) {
        tested.insert(uplink_part(child, hypothesis.part.rail));
      }
    }
  }
  return tested;
}

std::vector<int> Diagnosis::group_of(int node, int rail) const {
  std::vector<int> members;
  const int group = groups_[layout_.port_index(node, rail)];
  std::ranges::copy_if(layout_.unplaced(), std::back_inserter(members), [&](int other) {
    return other == node || (group != kNone && groups_[layout_.port_index(other, rail)] == group);
  });
  return members;
}

}  // namespace fabricbench
