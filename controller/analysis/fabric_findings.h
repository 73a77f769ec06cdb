// The parts of diagnose_fabric().
#pragma once

#include "controller/analysis/findings.h"
#include "controller/fabric/blame.h"
#include "controller/fabric/scope.h"

namespace fabricbench {

// A finding if the blame is confirmed and serious; otherwise a note, or a line under `unmeasured`.
void report_blame(Analysis& analysis, const Diagnosis& diagnosis, const Blame& blame,
                  pb::Fabric& fabric);

// The rates of each kind of path and of each load.
void summarize_fabric(const Diagnosis& diagnosis, pb::Fabric& fabric);

pb::Coverage coverage_of(const Diagnosis& diagnosis, const std::vector<int>& rails);

}  // namespace fabricbench
