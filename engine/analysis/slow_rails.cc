#include "engine/analysis/slow_rails.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <map>

#include "engine/analysis/findings.h"
#include "engine/fabric/rail_matching.h"

namespace fabricbench {
namespace {

// The speed of one of the rail's ports, and not their sum. A rail of several ports that has lost
// one is named for that loss, and is not called slow as well.
std::optional<double> judged_port_speed(const pb::Node& node, const pb::Rail& rail) {
  // An Ethernet port that nobody chose may be a management link, whose speed does not matter.
  if (!is_rdma_rail(node, rail) && !has_listed_rails(node)) {
    return std::nullopt;
  }
  const pb::Nic* nic = nic_of(node, rail);
  return nic != nullptr && nic->has_speed_gbit_per_s() ? std::optional(nic->speed_gbit_per_s())
                                                       : std::nullopt;
}

// The usual speed of the node's rails that are on the same model of card as this one. It is 0 where
// they may differ on purpose, as rails that an operator has listed do.
double speed_of_siblings(const pb::Node& node, const pb::Rail& rail) {
  const pb::Inventory& inventory = node.inventory();
  if (!has_chosen_rails(node) || has_listed_rails(node)) {
    return 0;
  }
  const pb::Nic& nic = *nic_of(node, rail);
  const bool is_filtered = inventory.environment().count("NCCL_IB_HCA") > 0;
  std::vector<double> speeds;
  for (const pb::Rail& other : inventory.rails()) {
    const auto speed = judged_port_speed(node, other);
    if (speed && nic_of(node, other)->card() == nic.card() &&
        nic_of(node, other)->kind() == nic.kind()) {
      speeds.push_back(*speed);
    }
  }
  // A site's NCCL_IB_HCA may take in slower storage ports. Their number is then no power of two.
  return is_filtered && !std::has_single_bit(speeds.size()) ? 0 : most_common(speeds);
}

pb::Finding slow_rail(const pb::Node& node, const pb::Rail& rail, double speed, double usual,
                      const char* where) {
  return make_finding(
      linked_part(pb::FINDING_KIND_CONFIG, node.name(), rail.interface()),
      {.summary = fmt::format("the link runs at {} Gbit/s, and at {} on {}", speed, usual, where),
       .action = "Reseat or replace the cable, and check the port's speed and width settings."});
}

// For each rail that surely corresponds to one of the model node's, its usual speed on all nodes.
std::map<const pb::Rail*, double> speeds_on_other_nodes(const std::vector<const pb::Node*>& nodes) {
  const pb::Node& model = model_node(nodes);
  std::map<size_t, std::vector<double>> speeds_by_position;
  std::map<size_t, std::vector<const pb::Rail*>> rails_by_position;
  for (const pb::Node* node : nodes) {
    const RailMatch match = match_rails(*node, model);
    if (!match.is_certain) {
      continue;
    }
    for (size_t position = 0; position < match.rails.size(); ++position) {
      const pb::Rail* rail = match.rails[position];
      if (rail == nullptr) {
        continue;
      }
      if (const auto speed = judged_port_speed(*node, *rail)) {
        speeds_by_position[position].push_back(*speed);
        rails_by_position[position].push_back(rail);
      }
    }
  }
  std::map<const pb::Rail*, double> usual;
  for (const auto& [position, rails] : rails_by_position) {
    const double speed = most_common(speeds_by_position.at(position));
    for (const pb::Rail* rail : rails) {
      usual[rail] = speed;
    }
  }
  return usual;
}

}  // namespace

std::vector<pb::Finding> slow_rail_findings(const std::vector<const pb::Node*>& nodes,
                                            const pb::Topology& topology) {
  const std::map<const pb::Rail*, double> elsewhere = speeds_on_other_nodes(nodes);
  const bool differ_by_design =
      std::ranges::adjacent_find(topology.rails(), std::not_equal_to(),
                                 &pb::TopologyRail::link_gbit_per_s) != topology.rails().end();
  std::vector<pb::Finding> findings;
  for (const pb::Node* node : nodes) {
    for (const pb::Rail& rail : node->inventory().rails()) {
      const auto speed = judged_port_speed(*node, rail);
      if (!speed) {
        continue;
      }
      if (const double usual = lookup(elsewhere, &rail).value_or(0); *speed < usual) {
        findings.push_back(slow_rail(*node, rail, *speed, usual, "other nodes"));
      } else if (const double others = speed_of_siblings(*node, rail);
                 *speed < others && !differ_by_design) {
        findings.push_back(slow_rail(*node, rail, *speed, others, "the node's other rails"));
      }
    }
  }
  return findings;
}

}  // namespace fabricbench
