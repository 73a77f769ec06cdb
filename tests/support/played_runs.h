// Plays a run as the controller does, round by round, with made-up results.
#pragma once

#include <functional>

#include "engine/analysis/analysis.h"
#include "tests/support/runs.h"

namespace fabricbench {

// Completes a point that has its task's case, node and device already.
using Measure = std::function<void(pb::Task&, pb::Point&)>;

inline void add_played_points(const pb::Manifest& manifest, const Measure& measure,
                              pb::Task& task) {
  const pb::TaskSpec spec = task_spec(manifest, task);
  const bool collective = spec.scope() == pb::SCOPE_COLLECTIVE;
  for (int index = 0; index < spec.cases_size(); ++index) {
    for (int rank = 0; rank < (collective ? 1 : task.rank_details_size()); ++rank) {
      pb::Point& point = *task.add_points();
      point.set_case_index(index);
      *point.mutable_params() = spec.cases(index).params();
      point.set_wrong(0);
      (*point.mutable_metrics())["time_us"] = 1000;
      if (!collective) {
        point.set_rank(rank);
        point.set_node(task.nodes(0));
        point.set_device(task.rank_details(rank).device());
      }
      measure(task, point);
    }
  }
}

inline pb::Run played(pb::Run run, const Measure& measure) {
  for (auto round = next_round(run); !round.empty(); round = next_round(run)) {
    for (pb::Task& task : round) {
      if (task.status() == pb::TASK_STATUS_UNSPECIFIED) {
        task.set_status(pb::TASK_STATUS_OK);
        add_played_points(run.manifest(), measure, task);
      }
      *run.add_tasks() = std::move(task);
    }
  }
  analyze(run);
  return run;
}

}  // namespace fabricbench
