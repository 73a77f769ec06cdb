#include "engine/analysis/rail_inventory.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "common/host_list.h"
#include "common/text.h"
#include "domain/inventory_terms.h"
#include "engine/fabric/rail_matching.h"

namespace fabricbench {
namespace {

// Of one of its ports. A stripe that has lost a port is named for that, and is not slow as well.
std::optional<double> judged_port_speed(const pb::Node& node, const pb::Rail& rail) {
  // An Ethernet port that nobody chose may be a management link, whose speed does not matter.
  if (!is_rdma_rail(node, rail) && node.inventory().interfaces().empty()) {
    return std::nullopt;
  }
  const pb::Nic* nic = nic_of(node, rail);
  return nic != nullptr && nic->has_speed_gbit_per_s() ? std::optional(nic->speed_gbit_per_s())
                                                       : std::nullopt;
}

// The usual speed of the node's rails that are on the same model of card as this one. Rails that an
// operator has listed may differ on purpose.
double speed_of_siblings(const pb::Node& node, const pb::Rail& rail) {
  const pb::Inventory& inventory = node.inventory();
  if (!has_chosen_rails(node) || !inventory.interfaces().empty()) {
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
  // A site's list may take in storage ports, and its length is then no power of two.
  return is_filtered && !std::has_single_bit(speeds.size()) ? 0 : most_common(speeds);
}

pb::Finding slow_rail(const pb::Node& node, const pb::Rail& rail, double speed, double usual,
                      const char* where) {
  return make_finding(
      linked_part(pb::FINDING_KIND_CONFIG, node.name(), rail.interface()),
      {.summary = fmt::format("the link runs at {} Gbit/s, and at {} on {}", speed, usual, where),
       .action = "Reseat or replace the cable, and check the port's speed and width settings."});
}

// Equal for the same port of nodes that are built alike.
std::string port_identity(const pb::Nic& nic) {
  const std::string where =
      nic.has_pci_address() ? nic.pci_address() + split(nic.name(), ":").back() : nic.name();
  return nic.kind() + " " + nic.card() + " " + where;
}

bool has_rail_like(const pb::Node& node, const pb::Nic& nic) {
  return std::ranges::any_of(node.inventory().rails(), [&](const pb::Rail& rail) {
    const pb::Nic* own = nic_of(node, rail);
    return own != nullptr && own->kind() == nic.kind() && own->card() == nic.card();
  });
}

std::string rail_layout(const pb::Node& node) {
  std::string layout;
  for (const pb::Rail& rail : node.inventory().rails()) {
    if (is_rdma_rail(node, rail)) {
      const pb::Nic& nic = *nic_of(node, rail);
      layout += fmt::format("{} {} {};", nic.kind(), rail.ports_size(),
                            nic.has_pci_address() ? rail.place() : nic.name());
    }
  }
  return layout;
}

}  // namespace

std::vector<std::string> portless_cards(const pb::Node& node) {
  std::vector<std::string> addresses;
  for (const pb::LeftOutPort& port : node.inventory().left_out_ports()) {
    if (nic_named(node, port.name()) == nullptr) {
      addresses.push_back(port.name());
    }
  }
  return addresses;
}

std::map<std::string, std::vector<std::string>> idle_ports_live_elsewhere(
    const std::vector<const pb::Node*>& nodes) {
  std::set<std::string> live;
  int most_rails = 0;
  for (const pb::Node* node : nodes) {
    most_rails = std::max(most_rails, node->inventory().rails_size());
    for (const pb::Rail& rail : node->inventory().rails()) {
      if (const pb::Nic* nic = nic_of(*node, rail); nic != nullptr && nic->up()) {
        live.insert(port_identity(*nic));
      }
    }
  }
  std::map<std::string, std::vector<std::string>> ports;
  for (const pb::Node* node : nodes) {
    // Another node may just have the other one of two cards cabled.
    const bool has_fewer = node->inventory().rails_size() < most_rails;
    for (const std::string& name : ports_in_doubt(node->inventory(), pb::PORT_DOUBT_IDLE)) {
      const pb::Nic* nic = nic_named(*node, name);
      if (nic != nullptr && live.contains(port_identity(*nic)) &&
          (has_fewer || !has_rail_like(*node, *nic))) {
        ports[node->name()].push_back(name);
      }
    }
  }
  return ports;
}

std::set<std::string> nodes_with_a_shared_layout(const std::vector<const pb::Node*>& nodes) {
  std::map<std::string, std::vector<std::string>> nodes_by_layout;
  for (const pb::Node* node : nodes) {
    nodes_by_layout[rail_layout(*node)].push_back(node->name());
  }
  std::set<std::string> shared;
  for (const auto& [layout, names] : nodes_by_layout) {
    if (names.size() > 1) {
      shared.insert(names.begin(), names.end());
    }
  }
  return shared;
}

std::vector<pb::Finding> slow_rail_findings(const std::vector<const pb::Node*>& nodes,
                                            const pb::Topology& topology) {
  const pb::Node& model = model_node(nodes);
  std::vector<std::vector<double>> speeds(model.inventory().rails_size());
  std::map<const pb::Rail*, size_t> positions;
  for (const pb::Node* node : nodes) {
    const RailMatch match = match_rails(*node, model);
    for (size_t i = 0; match.is_certain && i < match.rails.size(); ++i) {
      const pb::Rail* rail = match.rails[i];
      if (const auto speed = rail != nullptr ? judged_port_speed(*node, *rail) : std::nullopt) {
        speeds[i].push_back(*speed);
        positions[rail] = i;
      }
    }
  }
  std::vector<double> usual;
  std::ranges::transform(speeds, std::back_inserter(usual), [](const auto& values) {
    return values.empty() ? 0 : most_common(values);
  });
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
      if (const auto position = lookup(positions, &rail); position && *speed < usual[*position]) {
        findings.push_back(slow_rail(*node, rail, *speed, usual[*position], "other nodes"));
      } else if (const double others = speed_of_siblings(*node, rail);
                 *speed < others && !differ_by_design) {
        findings.push_back(slow_rail(*node, rail, *speed, others, "the node's other rails"));
      }
    }
  }
  return findings;
}

std::vector<std::string> describe_left_out_ports(
    const google::protobuf::RepeatedPtrField<pb::Node>& nodes, size_t most_lines_for_a_reason) {
  // By reason, and then by the list of ports.
  std::map<std::string, std::map<std::string, std::vector<std::string>>> groups;
  for (const pb::Node& node : nodes) {
    std::map<std::string, std::vector<std::string>> ports_by_reason;
    for (const pb::LeftOutPort& port : node.inventory().left_out_ports()) {
      ports_by_reason[port.reason()].push_back(port.name());
    }
    for (const auto& [reason, ports] : ports_by_reason) {
      groups[reason][join(ports, ", ")].push_back(node.name());
    }
  }
  std::vector<std::string> lines;
  for (const auto& [reason, nodes_by_ports] : groups) {
    size_t listed = 0;
    std::vector<std::string> rest;
    for (const auto& [ports, names] : nodes_by_ports) {
      if (++listed <= most_lines_for_a_reason) {
        lines.push_back(fmt::format("{}: {} ({})", compress_host_list(names), ports, reason));
      } else {
        rest.insert(rest.end(), names.begin(), names.end());
      }
    }
    if (!rest.empty()) {
      lines.push_back(fmt::format("{}: ports of other names, which `fabricbench nodes` lists ({})",
                                  compress_host_list(rest), reason));
    }
  }
  std::ranges::transform(lines, lines.begin(), printable);
  return lines;
}

}  // namespace fabricbench
