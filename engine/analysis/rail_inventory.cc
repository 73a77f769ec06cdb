#include "engine/analysis/rail_inventory.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/host_list.h"
#include "common/text.h"
#include "domain/inventory_terms.h"
#include "engine/fabric/rail_matching.h"

namespace fabricbench {
namespace {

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

std::string rail_arrangement(const pb::Node& node) {
  std::string arrangement;
  for (const pb::Rail& rail : node.inventory().rails()) {
    if (is_rdma_rail(node, rail)) {
      const pb::Nic& nic = *nic_of(node, rail);
      arrangement += fmt::format("{} {} {};", nic.kind(), rail.ports_size(),
                                 nic.has_pci_address() ? rail.place() : nic.name());
    }
  }
  return arrangement;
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
    // A node with as many rails as any, and one of them on such a card, may just have the other one
    // of two cards cabled.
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

std::set<std::string> nodes_built_like_another(const std::vector<const pb::Node*>& nodes) {
  std::map<std::string, std::vector<std::string>> nodes_by_arrangement;
  for (const pb::Node* node : nodes) {
    nodes_by_arrangement[rail_arrangement(*node)].push_back(node->name());
  }
  std::set<std::string> shared;
  for (const auto& [arrangement, names] : nodes_by_arrangement) {
    if (names.size() > 1) {
      shared.insert(names.begin(), names.end());
    }
  }
  return shared;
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
