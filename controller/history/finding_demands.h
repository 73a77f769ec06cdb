#pragma once

#include "controller/history/demands.h"
#include "controller/history/run_index.h"

namespace fabricbench {

// The checks that showed one of the run's findings, each with limits that say how strict it was.
Demands demands_behind(const pb::Finding& finding, const RunIndex& run);

}  // namespace fabricbench
