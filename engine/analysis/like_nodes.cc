#include "engine/analysis/like_nodes.h"

#include <map>
#include <set>
#include <string_view>

namespace fabricbench {

std::vector<const pb::Node*> present_nodes(const pb::Run& run) {
  std::set<std::string_view> heard_from;
  for (const pb::Task& task : run.tasks()) {
    for (const pb::PartTelemetry& part : task.telemetry()) {
      heard_from.insert(part.node());
    }
  }
  std::vector<const pb::Node*> nodes;
  for (const pb::Node& node : run.manifest().nodes()) {
    if (node.has_inventory() &&
        (node.state() != pb::NODE_STATE_OFFLINE || heard_from.contains(node.name()))) {
      nodes.push_back(&node);
    }
  }
  return nodes;
}

std::vector<LikeNodes> like_nodes(const pb::Run& run) {
  std::map<std::string, LikeNodes> kinds;
  for (const pb::Node* node : present_nodes(run)) {
    const pb::Inventory& inventory = node->inventory();
    kinds[inventory.gpus().empty() ? name_of(inventory.backend()) + inventory.cpu().model()
                                   : inventory.gpus(0).model()]
        .push_back(node);
  }
  std::vector<LikeNodes> groups;
  groups.reserve(kinds.size());
  for (auto& [kind, nodes] : kinds) {
    groups.push_back(std::move(nodes));
  }
  return groups;
}

}  // namespace fabricbench
