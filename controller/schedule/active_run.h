#pragma once

#include <map>
#include <memory>
#include <string>

#include "controller/schedule/attempt.h"
#include "controller/schedule/gate.h"
#include "controller/schedule/leases.h"
#include "controller/schedule/progress_board.h"
#include "controller/store/store.h"

namespace fabricbench {

// A run that has not ended: asks the planner for rounds, runs them, and stores what they give.
// Methods throw if the store cannot be written.
class ActiveRun {
 public:
  // `run` is already in the store. Its tasks that have no status are tried again.
  ActiveRun(pb::Run run, Store& store, const NodeTable& nodes);

  const std::string& id() const { return run_.id(); }
  const LeaseRequest& lease() const { return lease_; }
  const std::shared_ptr<ProgressBoard>& board() const { return board_; }
  bool is_over() const { return over_; }

  // Starts the run if no other stands in its way, and its nodes have come or been waited for.
  void start_if_ready(std::int64_t blocker);
  void receive(const std::string& node, const pb::FromAgent& message);
  void lose_node(const std::string& node, pb::TaskStatus status, const std::string& reason);
  std::vector<std::string> overdue_nodes() const;
  void open_gate_if_due();
  // The run ends once its workers are gone.
  void cancel(const std::string& reason);
  // Stops the workers and stores nothing more, which leaves the run for a restart to resume.
  void abandon(const std::string& reason);

 private:
  struct RunningTask {
    int index;
    Attempt attempt;
  };

  void refresh_nodes();
  void dispatch_pending_tasks();
  void collect(const std::string& attempt_id);
  void advance();
  void finish();
  void show_activity(const RunningTask& task) const;

  pb::Run run_;
  Store& store_;
  const NodeTable& nodes_;
  LeaseRequest lease_;
  std::shared_ptr<ProgressBoard> board_;
  Clock::time_point queued_at_ = Clock::now();
  // By attempt id.
  std::map<std::string, RunningTask> running_;
  Gate gate_;
  std::string cancel_reason_;
  bool over_ = false;
};

}  // namespace fabricbench
