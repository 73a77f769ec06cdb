#include "engine/fabric/fast_groups.h"

#include <algorithm>
#include <boost/pending/disjoint_sets.hpp>
#include <map>

namespace fabricbench {

FastGroups::FastGroups(const FabricMap& map, const std::vector<Probe>& probes)
    : map_(map),
      group_by_port_(map.port_count(), kNone),
      largest_by_rail_(map.rail_count(), kNone) {
  boost::disjoint_sets_with_storage<> sets(map.port_count());
  for (const Probe& probe : probes) {
    if (probe.grade == Grade::good && map.leaf(probe.a) == kNone && map.leaf(probe.b) == kNone) {
      sets.union_set(map.port_index(probe.a, probe.rail), map.port_index(probe.b, probe.rail));
    }
  }
  for (int rail = 0; rail < map.rail_count(); ++rail) {
    std::map<size_t, std::vector<int>> nodes_by_set;
    for (const int node : map.unplaced()) {
      nodes_by_set[sets.find_set(map.port_index(node, rail))].push_back(node);
    }
    size_t largest = 0;
    for (const auto& [set, nodes] : nodes_by_set) {
      if (nodes.size() == 1) {
        continue;
      }
      for (const int node : nodes) {
        group_by_port_[map.port_index(node, rail)] = nodes.front();
      }
      if (nodes.size() > largest) {
        largest = nodes.size();
        largest_by_rail_[rail] = nodes.front();
      }
    }
  }
}

std::vector<int> FastGroups::members(int node, int rail) const {
  const int group = group_of(node, rail);
  if (group == kNone) {
    return {node};
  }
  std::vector<int> nodes;
  std::ranges::copy_if(map_.unplaced(), std::back_inserter(nodes),
                       [&](int other) { return group_of(other, rail) == group; });
  return nodes;
}

void FastGroups::add_boundaries(int a, int b, int rail, std::vector<FabricPart>& parts) const {
  const int group_a = group_of(a, rail);
  const int group_b = group_of(b, rail);
  if (group_a == kNone || group_b == kNone || group_a == group_b) {
    return;
  }
  // The largest group has no boundary. It would take the blame for all the others' at once.
  for (const int group : {group_a, group_b}) {
    if (group != largest_by_rail_[rail]) {
      parts.push_back(boundary_part(group, rail));
    }
  }
}

}  // namespace fabricbench
