#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include "controller/schedule/node_table.h"

namespace fabricbench {

// Asks a run's agents to take their inventories again, and waits a bounded time for the answers.
// NodeTable keeps what they say.
class InventoryRequests {
 public:
  // Agents of older releases, which cannot answer, are not asked.
  InventoryRequests(const NodeTable& nodes, const std::string& run,
                    const std::vector<std::string>& names);

  // False if the message is no answer to these requests.
  bool receive(const std::string& node, const pb::FromAgent& message);
  // For a node that has disconnected. It brings its inventory when it is back.
  void excuse(const std::string& node) { awaited_.erase(node); }
  // Stops waiting for agents that have fallen silent or are taking too long.
  void enforce_deadlines();

  size_t awaited() const { return awaited_.size(); }
  // Those that were given up on.
  const std::vector<std::string>& unanswered() const { return unanswered_; }

 private:
  const NodeTable& nodes_;
  std::string request_;
  Clock::time_point asked_at_;
  std::unordered_set<std::string> awaited_;
  std::vector<std::string> unanswered_;
};

}  // namespace fabricbench
