// Decides which rail of one node corresponds to which of another. Names cannot be trusted for that:
// drivers number cards in the order that they come up, and one that vanishes shifts the rest.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/names.h"

namespace fabricbench {

// Null if the node has no such NIC, as when its agent cannot read sysfs.
const pb::Nic* nic_named(const pb::Node& node, const std::string& name);
inline const pb::Nic* nic_of(const pb::Node& node, const pb::Rail& rail) {
  return nic_named(node, rail.interface());
}

// The names of the rail's ports, of which there is at least one.
std::vector<std::string> ports_of(const pb::Rail& rail);
bool is_rdma_rail(const pb::Node& node, const pb::Rail& rail);
// Of its ports that are up; nothing if none is, or the speed is not known.
std::optional<double> rail_gbit_per_s(const pb::Node& node, const pb::Rail& rail);

// Its agent told rails from other ports. Those of older releases call every RDMA port a rail.
inline bool has_chosen_rails(const pb::Node& node) {
  return !node.inventory().rails().empty() && node.inventory().rails(0).has_place();
}

// The node whose rails the others are expected to have. `nodes` must not be empty.
const pb::Node& model_node(std::span<const pb::Node* const> nodes);

struct RailMatch {
  // For each of the model's rails, the node's own; null where it has none.
  std::vector<const pb::Rail*> rails;
  // False if the node's ports give no safe way to tell which is which.
  bool is_certain = true;
};

RailMatch match_rails(const pb::Node& node, const pb::Node& model);

}  // namespace fabricbench
