#pragma once

#include "common/names.h"
#include "common/process/child_process.h"
#include "domain/reason.h"
#include "proto/agent_stream.pb.h"

namespace fabricbench {

// One of a task's ranks on this node: its worker, and the report that is being put together.
struct LocalRank {
  pb::RankReport report;
  std::vector<pb::Gpu> gpus;
  std::unique_ptr<ChildProcess> worker;
  pb::Phase phase;
  std::optional<Clock::time_point> ended;

  const pb::Rank& rank() const { return report.rank(); }

  void enter(const pb::Phase& next, double elapsed_s);
  // What it measured and how it ended may be the tenant's doing, so only wrong data and hardware
  // errors still count.
  void yield_to_tenant(const Reason& reason);
  // False if the worker is still there at the deadline.
  bool clean_up(Clock::time_point deadline);
};

// These are a worker's own words, and it has the agent's environment.
void blot_secrets(pb::Rank& rank);

}  // namespace fabricbench
