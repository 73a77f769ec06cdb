// This node's ranks of one task, and the rules by which they end.
#pragma once

#include <optional>
#include <vector>

#include "agent/tasks/node_resources.h"
#include "agent/workers/local_rank.h"
#include "domain/reason.h"

namespace fabricbench {

struct RankEnding {
  pb::TaskStatus status = pb::TASK_STATUS_UNSPECIFIED;
  // Not kept for a rank that ended well.
  Reason reason;
  // The service cut it short, so the task may be tried again.
  bool interrupted = false;
};

class TaskRanks {
 public:
  // Starts the task's clock. The arguments must outlast it.
  TaskRanks(const NodeResources& node, const pb::TaskSpec& task);

  // In the order of their numbers, which follow each other.
  std::vector<LocalRank>& all() { return ranks_; }
  const std::vector<LocalRank>& all() const { return ranks_; }
  double elapsed_s() const { return time_.seconds_since(start_); }
  bool have_all_ended() const;
  // Those of the ranks that have not ended.
  std::vector<pb::Gpu> gpus_in_use() const;

  // A rank keeps the first ending that it is given. Unless that is a good one, its worker is told
  // to stop.
  void end(LocalRank& local, const RankEnding& ending);
  void end_all(const RankEnding& ending);
  // Takes the place of any earlier ending.
  void overrule(LocalRank& local, RankEnding ending);

  // Takes in a worker's phase, point, omission or outcome.
  void record(LocalRank& local, pb::FromWorker message);
  void record_exit(LocalRank& local, const ExitStatus& status);

  // Ends the others if they cannot go on without a rank that has ended badly.
  void release_if_one_failed();
  void enforce_deadlines();
  // To be called several times a second while the workers run. A long gap between two calls shows
  // that the agent was frozen, and no timeout is held against a worker after that.
  void note_turn();

 private:
  void record_outcome(LocalRank& local, const pb::Outcome& outcome);

  const pb::TaskSpec& task_;
  const TimeSource& time_;
  Clock::time_point start_ = time_.now();
  std::vector<LocalRank> ranks_;
  std::optional<Clock::time_point> last_turn_at_;
  bool was_frozen_ = false;
};

}  // namespace fabricbench
