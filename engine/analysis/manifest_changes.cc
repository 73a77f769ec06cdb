#include "engine/analysis/manifest_changes.h"

#include <fmt/format.h>

#include <map>

#include "common/host_list.h"
#include "engine/analysis/node_facts.h"

namespace fabricbench {
namespace {

struct FactChange {
  std::string name;
  std::string was;
  std::string is;
};

std::vector<FactChange> changed_facts(const NodeFacts& then, const NodeFacts& now) {
  NodeFacts either = then;
  either.insert(now.begin(), now.end());
  std::vector<FactChange> changes;
  for (const auto& [name, value] : either) {
    FactChange change{
        .name = name, .was = fact_or_unset(then, name), .is = fact_or_unset(now, name)};
    if (change.was != change.is) {
      changes.push_back(std::move(change));
    }
  }
  return changes;
}

NodeFacts facts_with_agent(const pb::Node& node) {
  NodeFacts facts = all_facts(node.inventory());
  facts["the agent"] = node.state() == pb::NODE_STATE_OFFLINE ? "offline" : "connected";
  return facts;
}

}  // namespace

std::vector<std::string> node_changes(const pb::Node& before, const pb::Node& after) {
  std::vector<std::string> lines;
  for (const FactChange& change :
       changed_facts(all_facts(before.inventory()), all_facts(after.inventory()))) {
    // These two keys of Inventory.versions are common nouns, where the others are names.
    const bool takes_article = change.name == "driver" || change.name == "kernel";
    const std::string subject = takes_article ? "the " + change.name : change.name;
    lines.push_back(fmt::format("{} went from {} to {}", subject, change.was, change.is));
  }
  return lines;
}

std::vector<std::string> manifest_differences(const pb::Manifest& before,
                                              const pb::Manifest& after) {
  std::vector<std::string> lines;
  if (before.version() != after.version() || before.commit() != after.commit()) {
    lines.push_back(fmt::format("the controller was {} ({}) and is now {} ({})", before.version(),
                                before.commit(), after.version(), after.commit()));
  }
  std::map<std::string, std::pair<NodeFacts, NodeFacts>> facts_by_node;
  for (const pb::Node& node : before.nodes()) {
    facts_by_node[node.name()].first = facts_with_agent(node);
  }
  for (const pb::Node& node : after.nodes()) {
    facts_by_node[node.name()].second = facts_with_agent(node);
  }
  // Nodes with the same change share a line.
  std::map<std::string, std::vector<std::string>> nodes_by_change;
  for (const auto& [node, facts] : facts_by_node) {
    const auto& [then, now] = facts;
    if (then.empty() || now.empty()) {
      nodes_by_change[then.empty() ? "added" : "left out"].push_back(node);
      continue;
    }
    for (const FactChange& change : changed_facts(then, now)) {
      nodes_by_change[fmt::format("{} was {} and is now {}", change.name, change.was, change.is)]
          .push_back(node);
    }
  }
  for (const auto& [change, nodes] : nodes_by_change) {
    lines.push_back(compress_host_list(nodes) + ": " + change);
  }
  return lines;
}

}  // namespace fabricbench
