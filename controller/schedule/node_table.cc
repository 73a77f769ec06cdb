#include "controller/schedule/node_table.h"

namespace fabricbench {

void NodeTable::remember(pb::Node node) {
  node.clear_run_id();
  node.clear_unreachable();
  Entry& entry = entries_[node.name()];
  entry.node = std::move(node);
}

std::shared_ptr<AgentLink> NodeTable::check_hello(const pb::Hello& hello) const {
  require_valid_node_name(hello.node().name());
  const pb::Inventory& inventory = hello.node().inventory();
  if (inventory.cpu().numa_nodes().empty() && inventory.backend_problems().count("cpu") == 0) {
    fail(ErrorKind::bad_input, "the inventory of {} describes no CPU", hello.node().name());
  }
  const auto found = entries_.find(hello.node().name());
  if (found == entries_.end() || !found->second.link) {
    return nullptr;
  }
  // Not bad input: the other may be this agent's dead predecessor, whose connection will time out.
  if (found->second.instance != hello.instance()) {
    fail(ErrorKind::unavailable,
         "another agent, on host {}, is connected as {}; give each its own --name",
         found->second.node.inventory().hostname(), hello.node().name());
  }
  return found->second.link;
}

void NodeTable::connect(const pb::Hello& hello, std::shared_ptr<AgentLink> link) {
  remember(hello.node());
  names_[link.get()] = hello.node().name();
  Entry& entry = entries_.at(hello.node().name());
  entry.instance = hello.instance();
  entry.link = std::move(link);
}

void NodeTable::disconnect(const std::string& name) {
  auto& link = entries_.at(name).link;
  names_.erase(link.get());
  link.reset();
}

std::vector<std::string> NodeTable::mark_unreachable(const std::set<std::string>& peers) {
  std::vector<std::string> marked;
  for (auto& [name, entry] : entries_) {
    if (!peers.empty() && entry.link && peers.contains(entry.link->peer())) {
      entry.node.set_unreachable(true);
      marked.push_back(name);
    }
  }
  return marked;
}

std::shared_ptr<AgentLink> NodeTable::link(const std::string& name) const {
  const auto found = entries_.find(name);
  return found == entries_.end() ? nullptr : found->second.link;
}

pb::Node NodeTable::describe(const std::string& name) const {
  const auto found = entries_.find(name);
  pb::Node node = found == entries_.end() ? pb::Node() : found->second.node;
  node.set_name(name);
  node.set_state(link(name) ? pb::NODE_STATE_READY : pb::NODE_STATE_OFFLINE);
  return node;
}

std::vector<pb::Node> NodeTable::describe_all() const {
  std::vector<pb::Node> nodes;
  nodes.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) {
    nodes.push_back(describe(name));
  }
  return nodes;
}

}  // namespace fabricbench
