#pragma once

#include "tools/sizing/machine.h"

namespace fabricbench::sizing {

// The deployment's `strategies` best strategies, the first in detail, and what each fault of the
// deployment and each finding of the run would cost it. `run` may be null. Throws bad_input, with
// the reason, for a deployment that does not divide, fit or meet its objective.
pb::Prediction predict(const Deployment& deployment, const pb::Run* run, size_t strategies = 1);

}  // namespace fabricbench::sizing
