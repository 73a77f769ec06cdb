#pragma once

#include <vector>

#include "controller/store/store.h"

namespace fabricbench {

// Older releases stored a fault's checks without their limits. This reads those from the runs in
// Fault.limits_in_runs, by the same rules as for a new finding. A fault that needs a run which is
// gone is left beyond retest. Returns copies of the faults that it has changed.
std::vector<pb::Fault> complete_older_faults(std::vector<pb::Fault>& faults,
                                             const StoreReader& store);

}  // namespace fabricbench
