#include "engine/analysis/trial_run.h"

namespace fabricbench {

// Protobuf's "unsafe arena" calls take and give back a pointer without owning or copying it.
TrialRun::TrialRun(pb::Run& lender, const std::function<bool(const pb::Task&)>& is_wanted) {
  trial_.set_state(lender.state());
  trial_.set_origin(lender.origin());
  // Nothing may throw once a task is borrowed, or both runs would delete it.
  trial_.mutable_tasks()->Reserve(lender.tasks_size());
  pb::Manifest* manifest = lender.mutable_manifest();
  for (pb::Task& task : *lender.mutable_tasks()) {
    if (is_wanted(task)) {
      trial_.mutable_tasks()->UnsafeArenaAddAllocated(&task);
    }
  }
  trial_.unsafe_arena_set_allocated_manifest(manifest);
}

TrialRun::~TrialRun() {
  static_cast<void>(trial_.unsafe_arena_release_manifest());
  while (!trial_.tasks().empty()) {
    pb::Task& task = *trial_.mutable_tasks()->UnsafeArenaReleaseLast();
    for (pb::Point& point : *task.mutable_points()) {
      point.clear_judgements();
      point.clear_informational();
    }
  }
}

}  // namespace fabricbench
