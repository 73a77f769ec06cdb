#include "engine/plan/placement.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <unordered_set>

#include "domain/backend.h"
#include "engine/analysis/nvlink.h"
#include "engine/plan/obstacles.h"

namespace fabricbench {
namespace {

// The identities of what a measurement on the node occupies.
std::vector<std::string_view> hardware_of(const pb::Node& node, pb::Backend backend) {
  std::vector<std::string_view> parts;
  switch (traits_of(backend).processor) {
    case Processor::gpu:
      for (const pb::Gpu& gpu : node.inventory().gpus()) {
        parts.emplace_back(gpu.uuid());
      }
      break;
    case Processor::host:
    case Processor::unknown:
      parts.emplace_back(node.inventory().host_id());
      break;
  }
  return parts;
}

// In the order in which they first appear. A node that NVLink joins to no other is its own domain.
std::vector<NodeGroup> by_nvlink_domain(const NodeGroup& nodes) {
  std::vector<NodeGroup> domains;
  std::map<std::string, size_t> places;
  for (const pb::Node* node : nodes) {
    const auto [place, is_new] =
        places.try_emplace(nvlink_domain(node->inventory()).value_or(node->name()), domains.size());
    if (is_new) {
      domains.emplace_back();
    }
    domains[place->second].push_back(node);
  }
  return domains;
}

// A ring then leaves each domain only once, and a scaling series fills one before the next.
NodeGroup in_order_of_nvlink_domain(const NodeGroup& nodes) {
  NodeGroup ordered;
  for (const NodeGroup& domain : by_nvlink_domain(nodes)) {
    ordered.insert(ordered.end(), domain.begin(), domain.end());
  }
  return ordered;
}

bool is_touched(const NodeGroup& group, const StepProgress& progress) {
  return std::ranges::any_of(
      group, [&](const pb::Node* node) { return progress.covered.contains(node->name()); });
}

bool is_optional_and_too_small(const PlannedStep& step, const NodeGroup& group) {
  return step.spec.optional() && is_too_small(step, group);
}

std::vector<NodeGroup> next_single_nodes(const PlannedStep& step, NodeGroup nodes,
                                         const StepProgress& progress) {
  std::erase_if(nodes, [&](const pb::Node* node) {
    return progress.covered.contains(node->name()) || is_optional_and_too_small(step, {node});
  });
  std::vector<NodeGroup> groups;
  for (const pb::Node* node : without_shared_hardware(step, nodes)) {
    groups.push_back({node});
  }
  return groups;
}

std::vector<NodeGroup> next_nvlink_domains(const NodeGroup& nodes, const StepProgress& progress) {
  std::vector<NodeGroup> domains = by_nvlink_domain(nodes);
  std::erase_if(domains, [&](const NodeGroup& domain) { return is_touched(domain, progress); });
  return domains;
}

// The series doubles, and ends on all of the nodes.
std::vector<NodeGroup> next_of_series(const PlannedStep& step, const NodeGroup& nodes,
                                      const StepProgress& progress) {
  if (progress.largest_group >= nodes.size()) {
    return {};
  }
  size_t count = is_too_small(step, {nodes.front()}) ? 2 : 1;
  while (count <= progress.largest_group) {
    count *= 2;
  }
  NodeGroup group = nodes;
  group.resize(std::min(count, nodes.size()));
  if (!group_obstacle(step, group)) {
    return {group};
  }
  // Every larger group has the same obstacle, so one refusal on all the nodes ends the series.
  if (progress.covered.contains(nodes.back()->name())) {
    return {};
  }
  return {nodes};
}

}  // namespace

std::vector<NodeGroup> next_groups(const PlannedStep& step, const NodeGroup& usable,
                                   const StepProgress& progress) {
  const NodeGroup nodes = in_order_of_nvlink_domain(usable);
  const pb::Placement placement = step.spec.placement();
  if (placement == pb::PLACEMENT_EACH_NODE) {
    return next_single_nodes(step, nodes, progress);
  }
  if (placement == pb::PLACEMENT_EACH_NVLINK_DOMAIN) {
    return next_nvlink_domains(nodes, progress);
  }
  if (placement == pb::PLACEMENT_SCALING && nodes.size() > 1) {
    return next_of_series(step, nodes, progress);
  }
  if (progress.largest_group > 0 || is_touched(nodes, progress) ||
      is_optional_and_too_small(step, nodes)) {
    return {};
  }
  return {nodes};
}

NodeGroup without_shared_hardware(const PlannedStep& step, const NodeGroup& nodes) {
  NodeGroup chosen;
  std::unordered_set<std::string_view> occupied;
  for (const pb::Node* node : nodes) {
    const auto hardware = hardware_of(*node, step.backend_of(*node));
    if (std::ranges::none_of(hardware,
                             [&](std::string_view part) { return occupied.contains(part); })) {
      occupied.insert(hardware.begin(), hardware.end());
      chosen.push_back(node);
    }
  }
  return chosen;
}

}  // namespace fabricbench
