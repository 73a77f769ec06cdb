#pragma once

#include <functional>

#include "common/names.h"

namespace fabricbench {

// Some tasks of a run that is under way, as a run of their own that may be judged or analysed. The
// planner needs that, while the run itself is judged only once, at its end.
//
// It borrows the tasks and the manifest, since a copy would double the controller's memory. When it
// goes, it takes off their points what an analysis adds, so they must not have been judged before.
class TrialRun {
 public:
  TrialRun(pb::Run& lender, const std::function<bool(const pb::Task&)>& is_wanted);
  TrialRun(const TrialRun&) = delete;
  TrialRun& operator=(const TrialRun&) = delete;
  ~TrialRun();

  pb::Run& run() { return trial_; }

 private:
  pb::Run trial_;
};

}  // namespace fabricbench
