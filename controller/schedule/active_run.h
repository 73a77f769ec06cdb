#pragma once

#include <memory>
#include <set>
#include <string>

#include "controller/history/history.h"
#include "controller/schedule/inventory_requests.h"
#include "controller/schedule/leases.h"
#include "controller/schedule/progress_board.h"
#include "controller/schedule/round_in_flight.h"
#include "controller/store/store.h"

namespace fabricbench {

// A run that has not ended. Events change it in memory; advance() saves what has changed, and only
// then acknowledges reports and starts more work.
class ActiveRun {
 public:
  // `run` is already in the store. Attempts that it has under way are waited for.
  ActiveRun(pb::Run run, Store& store, const NodeTable& nodes);
  ActiveRun(const ActiveRun&) = delete;
  ActiveRun& operator=(const ActiveRun&) = delete;
  ~ActiveRun() = default;

  const std::string& id() const { return run_.id(); }
  const LeaseRequest& lease() const { return lease_; }
  const std::shared_ptr<ProgressBoard>& board() const { return board_; }
  bool is_over() const { return over_; }
  bool has_unsaved() const { return header_changed_ || !changed_tasks_.empty(); }
  bool is_running(const std::string& attempt, const std::string& node) const {
    return round_.find(attempt, node) != nullptr;
  }

  // Takes the lease if no other run stands in its way, and its nodes have come or been waited for.
  void start_if_ready(std::int64_t blocker);
  // Throws if the store cannot be written. It then loses nothing, and may be called again.
  void advance();
  void save();

  // False if the message is of no attempt that the node has under way in this run.
  bool receive(const std::string& node, pb::FromAgent& message);
  void suspend_node(const std::string& node, const std::string& reason);
  void lose_node(const std::string& node, pb::TaskStatus status, const std::string& reason);
  void rejoin_node(const pb::Hello& hello);
  // Gives up on nodes that have not come back, and returns those that have fallen silent.
  std::vector<std::string> enforce_deadlines();
  // The run ends once its workers are gone.
  void cancel(const std::string& who);
  // For a run that nothing is going to resume.
  void close(const std::string& reason);

 private:
  struct Owed {
    std::string node;
    std::string attempt;
    bool may_wait;
  };

  double patience_s() const;
  pb::TaskSpec spec_of(const pb::Task& task) const;
  void refresh_nodes();
  bool awaits_inventories();
  bool awaits_nodes();
  void plan_round();
  void dispatch(const std::vector<int>& pending);
  void collect(int index, Attempt& attempt);
  void note_late_report(const std::string& node, const pb::FromAgent& message);
  void stop_attempts(const std::string& reason);
  void conclude();
  void show_activity(const pb::Task& task, const Attempt& attempt) const;

  pb::Run run_;
  Store& store_;
  const NodeTable& nodes_;
  LeaseRequest lease_;
  std::shared_ptr<ProgressBoard> board_;
  Clock::time_point queued_at_ = Clock::now();
  RoundInFlight round_;
  // While its agents read their hardware, which they do once, before the first round.
  std::optional<InventoryRequests> inventory_requests_;
  bool has_inventories_ = false;
  // Of the manifest's nodes, by name: their place there, and the revision that it has.
  std::unordered_map<std::string, std::pair<int, std::uint64_t>> places_;
  // By attempt and node, the task of a report that did not come.
  std::map<std::pair<std::string, std::string>, std::uint32_t> missed_reports_;
  // Why it is to end early.
  std::string stop_reason_;
  bool over_ = false;
  bool out_of_time_ = false;
  // From the run's end until it has been saved.
  std::optional<HistoryUpdate> history_;

  bool header_changed_ = false;
  bool manifest_changed_ = false;
  std::set<int> changed_tasks_;
  std::vector<Owed> owed_acknowledgements_;
  HeldAcknowledgements held_acknowledgements_{nodes_};
};

}  // namespace fabricbench
