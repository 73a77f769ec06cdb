#pragma once

#include "tools/sizing/machine.h"

namespace fabricbench::planning {

// The plan's `layouts` best layouts, the first in detail, and what each fault of the plan and each
// finding of the run would cost it. `run` may be null. Throws bad_input, with the reason, for a
// plan that does not divide, fit or meet its objective.
pb::Prediction predict(const Plan& plan, const pb::Run* run, size_t layouts = 1);

}  // namespace fabricbench::planning
