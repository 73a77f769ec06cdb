#pragma once

#include "engine/fabric/fabric_map.h"

namespace fabricbench {

// Reduces a topology to one tree over the nodes that `number_by_name` holds, with children before
// their parents. A switch with a single child is left out, and several roots get a common one.
std::vector<SwitchGroup> build_switch_tree(
    const pb::Topology& topology, const std::unordered_map<std::string, int>& number_by_name);

}  // namespace fabricbench
