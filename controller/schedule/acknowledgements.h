#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "common/clock/clock.h"
#include "controller/schedule/node_table.h"

namespace fabricbench {

// Lets the node's agent drop its report of that attempt.
void acknowledge(const NodeTable& nodes, const std::string& node, const std::string& attempt);

// Reports that are on disk, and whose acknowledgements wait briefly to go with the node's next
// assignment. A round of probes ends all at once, so that saves a seventh of its messages.
class HeldAcknowledgements {
 public:
  explicit HeldAcknowledgements(const NodeTable& nodes) : nodes_(nodes) {}

  void hold(const std::string& node, const std::string& attempt);
  void attach(const std::string& node, pb::Assignment& assignment);
  void send_overdue();
  void send_all();

 private:
  struct Held {
    Clock::time_point since = Clock::now();
    std::vector<std::string> attempts;
  };

  void send_older_than(double age_s);

  const NodeTable& nodes_;
  std::unordered_map<std::string, Held> by_node_;
};

}  // namespace fabricbench
