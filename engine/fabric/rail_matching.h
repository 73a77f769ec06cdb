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

// The agent has found that the port is no rail.
bool is_left_out(const pb::Inventory& inventory, const pb::Nic& nic);

// The names of the rail's ports, of which there is at least one.
std::vector<std::string> ports_of(const pb::Rail& rail);
bool is_rdma_rail(const pb::Node& node, const pb::Rail& rail);
// The speed of those of its ports that are up. Nothing if none is, or if the speed is not known.
std::optional<double> rail_gbit_per_s(const pb::Node& node, const pb::Rail& rail);

// The operator named its rails, with the agent's --interface.
inline bool has_listed_rails(const pb::Node& node) {
  return !node.inventory().interfaces().empty();
}
// Its agent has told the rails from the other ports. Older agents call every RDMA port a rail.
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
