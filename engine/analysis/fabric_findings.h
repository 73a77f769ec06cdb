// The parts of diagnose_fabric().
#pragma once

#include "engine/analysis/findings.h"
#include "engine/fabric/blame.h"
#include "engine/fabric/scope.h"

namespace fabricbench {

// A finding if the blame is confirmed and serious; otherwise a note, or a line under `unmeasured`.
void report_blame(Analysis& analysis, const Diagnosis& diagnosis, const Blame& blame,
                  pb::Fabric& fabric);

// Lists under `unmeasured` whoever kept a part from being tested, and accounts for excused probes.
void report_disturbances(Analysis& analysis, const Diagnosis& diagnosis);
// "a tenant on n3 (n3: Slurm job 12 is running on it)": all that ran beside these probes.
std::string describe_disturbances(const std::vector<const Probe*>& probes);

// The rates of each kind of path and of each load.
void summarize_fabric(const Diagnosis& diagnosis, pb::Fabric& fabric);

pb::Coverage coverage_of(const Diagnosis& diagnosis, const std::vector<int>& rails);

}  // namespace fabricbench
