#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "controller/schedule/node_table.h"

namespace fabricbench {

// Lets the node's agent drop its report of that attempt.
void acknowledge(const NodeTable& nodes, const std::string& node, const std::string& attempt);

// The acknowledgements that a run owes its agents. None is sent before its report is on disk. A
// probe's is then held briefly, to go with the node's next assignment: a round of probes ends all
// at once, so that saves a seventh of its messages.
class Acknowledgements {
 public:
  explicit Acknowledgements(const NodeTable& nodes) : nodes_(nodes) {}

  // To each node of a task that still has the name of its attempt.
  void owe(const pb::Task& task);
  // Every report so far is on disk.
  void note_saved();

  // These three send those that are held.
  void attach(const std::string& node, pb::Assignment& assignment);
  void send_overdue();
  void send_all();

 private:
  struct Owed {
    std::string node;
    std::string attempt;
    bool may_be_held = false;
  };
  struct Held {
    Clock::time_point since;
    std::vector<std::string> attempts;
  };

  void send_older_than(double age_s);

  const NodeTable& nodes_;
  std::vector<Owed> unsaved_;
  std::unordered_map<std::string, Held> held_by_node_;
};

}  // namespace fabricbench
