#pragma once

#include "tools/sizing/ownership.h"

namespace fabricbench::sizing {

// Prices every system, drops those that miss a requirement, marks the Pareto front of the rest and
// chooses by the weights, or else by cost. Throws bad_input.
pb::CostComparison compare_costs(CostStudy study, const RunFetcher& fetch_run);

}  // namespace fabricbench::sizing
