// The checks that one task has passed, each with the figures that say how strictly.
#pragma once

#include <vector>

#include "controller/history/figures.h"
#include "domain/check.h"

namespace fabricbench {

struct PassedCheck {
  Check check;
  Figures figures;
  // Its peers may have been slowed with it, so it counts only against a limit that is on record.
  bool disturbed = false;
};

// None unless the task ended well. A result with nothing to judge it by passes no check of speed.
std::vector<PassedCheck> checks_passed_by(const pb::Run& run, const pb::Task& task);

}  // namespace fabricbench
