#include "engine/fabric/layout.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/host_list.h"
#include "common/statistics.h"
#include "common/text.h"
#include "domain/inventory_terms.h"
#include "domain/topology/topology.h"
#include "engine/fabric/switch_tree.h"

namespace fabricbench {
namespace {

// For each of the run's nodes that the topology has, its position there. Either side may have
// written the domain too.
std::unordered_map<std::string, int> find_in_topology(const std::vector<const pb::Node*>& nodes,
                                                      const pb::Topology& topology) {
  const auto host_of = [](const std::string& name) { return name.substr(0, name.find('.')); };
  std::unordered_map<std::string, int> by_name;
  std::unordered_map<std::string, int> by_host;
  for (int i = 0; i < topology.nodes_size(); ++i) {
    by_name[topology.nodes(i).name()] = i;
    if (const auto [entry, is_new] = by_host.emplace(host_of(topology.nodes(i).name()), i);
        !is_new) {
      entry->second = kNone;
    }
  }
  std::unordered_map<std::string, int> positions;
  for (const pb::Node* node : nodes) {
    const std::string& name = node->name();
    const int position =
        lookup(by_name, name)
            .value_or(
                lookup(by_name, host_of(name)).value_or(lookup(by_host, name).value_or(kNone)));
    if (position != kNone) {
      positions[name] = position;
    }
  }
  return positions;
}

}  // namespace

std::string describe_software(const pb::Node& node) {
  std::vector<std::string> versions;
  for (const char* name : {"driver", "nccl", "mpi", "fabricbench"}) {
    if (const auto version = lookup(node.inventory().versions(), name)) {
      versions.push_back(fmt::format("{} {}", name, *version));
    }
  }
  for (const char* name : {"NCCL_NET", "NCCL_NET_PLUGIN"}) {
    if (const auto value = lookup(node.inventory().environment(), name)) {
      versions.push_back(fmt::format("{}={}", name, *value));
    }
  }
  return join(versions, ", ");
}

Layout::Layout(std::vector<const pb::Node*> nodes, const pb::Topology& topology)
    : nodes_(std::move(nodes)) {
  const pb::Topology labelled =
      topology.switches().empty() ? topology_from_labels(nodes_) : pb::Topology();
  const pb::Topology& cabling = labelled.switches().empty() ? topology : labelled;
  const auto positions = find_in_topology(nodes_, cabling);
  std::ranges::sort(nodes_, NaturalOrder(), &pb::Node::name);
  std::ranges::stable_sort(nodes_, {}, [&](const pb::Node* node) {
    return lookup(positions, node->name()).value_or(cabling.nodes_size());
  });

  std::unordered_map<std::string, int> number_by_topology_name;
  std::map<std::string, int> software_numbers;
  for (int i = 0; i < node_count(); ++i) {
    index_[node(i).name()] = i;
    if (const auto position = lookup(positions, node(i).name())) {
      number_by_topology_name[cabling.nodes(*position).name()] = i;
    }
    software_.push_back(
        software_numbers.emplace(describe_software(node(i)), software_numbers.size())
            .first->second);
  }

  switches_ = build_switch_tree(cabling, number_by_topology_name);
  leaves_.assign(nodes_.size(), kNone);
  for (size_t group = 0; group < switches_.size() && switches_[group].height == 0; ++group) {
    for (const int member : switches_[group].nodes) {
      leaves_[member] = static_cast<int>(group);
    }
  }
  for (int i = 0; i < node_count(); ++i) {
    if (leaves_[i] == kNone) {
      unplaced_.push_back(i);
    }
  }
  number_rails(topology);
}

void Layout::number_rails(const pb::Topology& topology) {
  if (nodes_.empty()) {
    return;
  }
  const pb::Node& model = model_node(nodes_);
  std::vector<RailMatch> matches;
  std::ranges::transform(nodes_, std::back_inserter(matches),
                         [&](const pb::Node* node) { return match_rails(*node, model); });

  std::vector<int> positions;
  for (int position = 0; position < model.inventory().rails_size(); ++position) {
    RailFacts facts{.name = model.inventory().rails(position).interface()};
    size_t wanted = 0;
    std::vector<double> speeds;
    for (int i = 0; i < node_count(); ++i) {
      const pb::Rail* rail = matches[i].rails[position];
      const pb::Nic* nic = rail != nullptr ? nic_of(node(i), *rail) : nullptr;
      wanted += nic == nullptr || nic->up() || !node(i).inventory().interfaces().empty() ? 1 : 0;
      facts.rdma |= nic != nullptr && is_rdma(*nic);
      if (const auto speed = rail != nullptr ? rail_gbit_per_s(node(i), *rail) : std::nullopt) {
        speeds.push_back(*speed);
      }
    }
    // Older agents list their spare RDMA ports too, which are down nearly everywhere.
    if (!has_chosen_rails(model) && 2 * wanted < nodes_.size()) {
      continue;
    }
    if (rail_count() < topology.rails_size() &&
        topology.rails(rail_count()).link_gbit_per_s() > 0) {
      facts.link_gbit_per_s = topology.rails(rail_count()).link_gbit_per_s();
    } else if (topology.link_gbit_per_s() > 0) {
      facts.link_gbit_per_s = topology.link_gbit_per_s();
    } else if (!speeds.empty()) {
      facts.link_gbit_per_s = most_common(speeds);
    }
    rails_.push_back(std::move(facts));
    positions.push_back(position);
  }
  for (const RailMatch& match : matches) {
    for (const int position : positions) {
      ports_.push_back(match.rails[position]);
    }
  }
}

bool Layout::is_down(int node, int rail) const {
  const pb::Rail* own = port(node, rail);
  return own != nullptr && own->has_place() &&
         std::ranges::any_of(own->ports(), [&](const std::string& name) {
           const pb::Nic* nic = nic_named(*nodes_[node], name);
           return nic != nullptr && is_rdma(*nic) && !nic->up();
         });
}

Layout::Meeting Layout::meeting(int a, int b) const {
  Meeting meeting;
  int above_a = leaves_[a];
  int above_b = leaves_[b];
  if (above_a == kNone || above_b == kNone) {
    return meeting;
  }
  // A parent's number is higher than its children's.
  while (above_a != above_b) {
    if (above_a < above_b) {
      meeting.side_a = std::exchange(above_a, switches_[above_a].parent);
    } else {
      meeting.side_b = std::exchange(above_b, switches_[above_b].parent);
    }
  }
  meeting.top = above_a;
  return meeting;
}

int Layout::length(int a, int b) const {
  const int top = meeting(a, b).top;
  return top == kNone ? kNone : switches_[top].height;
}

void Layout::list_parts(int a, int b, int rail, std::vector<FabricPart>& parts) const {
  parts = {path_part(a, b, rail), port_part(a, rail), port_part(b, rail),
           FabricPart{FabricPartKind::rail, 0, 0, rail}};
  if (software_[a] != software_[b]) {
    parts.push_back({FabricPartKind::software, std::min(software_[a], software_[b]),
                     std::max(software_[a], software_[b]), rail});
  }
  const int top = meeting(a, b).top;
  // A lone switch is its rail.
  if (top != kNone && switches_.size() > 1) {
    parts.push_back({FabricPartKind::switches, top, 0, rail});
  }
  for (const int end : {a, b}) {
    for (int group = leaves_[end]; group != top; group = switches_[group].parent) {
      parts.push_back({FabricPartKind::switches, group, 0, rail});
      if (top == kNone) {
        break;
      }
      parts.push_back(uplink_part(group, rail));
    }
  }
}

}  // namespace fabricbench
