#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "common/clock.h"
#include "controller/schedule/node_table.h"

namespace fabricbench {

// One try at one task: its rendezvous, and the reports of its nodes.
class Attempt {
 public:
  // Sends the task to its nodes. One that is offline counts as lost.
  Attempt(pb::TaskSpec spec, const NodeTable& nodes);

  // A message from a node that is not in the task, or has reported already, is dropped.
  void receive(const std::string& node, const pb::FromAgent& message);
  // Ends the node's ranks without its report.
  void lose(const std::string& node, pb::TaskStatus status, const std::string& reason);
  // Tells the nodes that are still running to stop. Only the first call has an effect.
  void abort(pb::TaskStatus status, const std::string& reason);

  // All of its ranks wait for the round's other tasks.
  bool is_at_gate() const { return at_gate_.size() == static_cast<size_t>(spec_.ranks_size()); }
  void open_gate();

  bool is_complete() const { return waiting_.empty(); }
  // Those that should have reported by now: their own deadline, or an abort, is long past.
  std::vector<std::string> overdue_nodes() const;

  const pb::TaskSpec& spec() const { return spec_; }
  const pb::Phase& phase() const { return phase_; }
  const std::map<std::string, pb::NodeReport>& reports() const { return reports_; }
  // The ranks that others were waiting for at a rendezvous that was never completed.
  std::vector<std::uint32_t> absent_ranks() const;

 private:
  struct Gathering {
    std::set<std::uint32_t> arrived;
    // By the first rank that each speaks for.
    std::map<std::uint32_t, std::string> blobs;
  };

  void gather(const std::string& node, const pb::Contribution& contribution);
  void accept(const std::string& node, pb::NodeReport report);
  void tell_waiting_nodes(pb::ToAgent message) const;

  pb::TaskSpec spec_;
  const NodeTable& nodes_;
  std::set<std::string> waiting_;
  std::set<std::string> at_gate_;
  std::map<std::uint32_t, Gathering> gatherings_;
  std::map<std::string, pb::NodeReport> reports_;
  pb::Phase phase_;
  Clock::time_point overdue_at_;
  bool aborted_ = false;
};

}  // namespace fabricbench
