#include "controller/fabric/layout.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/host_list.h"
#include "common/statistics.h"
#include "common/text.h"
#include "controller/fabric/switch_tree.h"
#include "controller/topology/topology.h"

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

std::vector<std::string> rail_names(const pb::Node& node) {
  std::vector<std::string> names;
  for (const pb::Rail& rail : node.inventory().rails()) {
    names.push_back(rail.interface());
  }
  return names;
}

// Rails that an operator listed are matched by position. Those that an agent found are matched by
// name first, so that a missing port does not shift the rest.
const pb::Rail* matching_rail(const pb::Node& node, const std::vector<std::string>& usual,
                              size_t position) {
  const auto& rails = node.inventory().rails();
  if (node.inventory().interfaces().empty()) {
    const auto named = std::ranges::find(rails, usual[position], &pb::Rail::interface);
    if (named != rails.end() || static_cast<size_t>(rails.size()) != usual.size()) {
      return named == rails.end() ? nullptr : &*named;
    }
  }
  return position < static_cast<size_t>(rails.size()) ? &rails[static_cast<int>(position)]
                                                      : nullptr;
}

}  // namespace

const pb::Nic* nic_of(const pb::Node& node, const pb::Rail& rail) {
  const auto& nics = node.inventory().nics();
  const auto found = std::ranges::find(nics, rail.interface(), &pb::Nic::name);
  return found == nics.end() ? nullptr : &*found;
}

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
  match_rails(topology);
}

void Layout::match_rails(const pb::Topology& topology) {
  if (nodes_.empty()) {
    return;
  }
  std::vector<std::vector<std::string>> lists;
  std::ranges::transform(nodes_, std::back_inserter(lists),
                         [](const pb::Node* node) { return rail_names(*node); });
  // A rail that the topology declares, or that half of the nodes have, is expected of all.
  std::ranges::sort(lists, std::greater(), &std::vector<std::string>::size);
  const size_t count = lists[(lists.size() - 1) / 2].size();
  std::erase_if(lists, [&](const auto& names) { return names.size() != count; });
  const std::vector<std::string> usual = most_common(lists);

  std::vector<size_t> positions;
  for (size_t position = 0; position < usual.size(); ++position) {
    RailFacts facts{.name = usual[position]};
    size_t wanted = 0;
    std::vector<double> speeds;
    for (const pb::Node* node : nodes_) {
      const pb::Rail* rail = matching_rail(*node, usual, position);
      const pb::Nic* nic = rail != nullptr ? nic_of(*node, *rail) : nullptr;
      // Spare RDMA ports, which are down nearly everywhere, are no rail.
      wanted += nic == nullptr || nic->up() || !node->inventory().interfaces().empty() ? 1 : 0;
      facts.rdma |= nic != nullptr && is_rdma(*nic);
      if (nic != nullptr && nic->has_speed_gbit_per_s()) {
        speeds.push_back(nic->speed_gbit_per_s());
      }
    }
    if (2 * wanted < nodes_.size()) {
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
  for (const pb::Node* node : nodes_) {
    for (const size_t position : positions) {
      ports_.push_back(matching_rail(*node, usual, position));
    }
  }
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
