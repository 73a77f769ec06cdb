// Where no topology places the nodes, the probes themselves show some of the wiring: nodes that
// good probes join, directly or through others, form a group on that rail.
#pragma once

#include "engine/fabric/probes.h"

namespace fabricbench {

class FastGroups {
 public:
  // The map must outlast it.
  FastGroups(const FabricMap& map, const std::vector<Probe>& probes);

  // The unplaced node's group, itself included.
  std::vector<int> members(int node, int rail) const;
  // Appends the boundaries that traffic between the two nodes crosses.
  void add_boundaries(int a, int b, int rail, std::vector<FabricPart>& parts) const;

 private:
  // A group is known by its first node. kNone for a node that is placed, or joined to no other.
  int group_of(int node, int rail) const { return group_by_port_[map_.port_index(node, rail)]; }

  const FabricMap& map_;
  std::vector<int> group_by_port_;
  std::vector<int> largest_by_rail_;
};

}  // namespace fabricbench
