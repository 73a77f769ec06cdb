// Three published ways to find a faulty node, played against the fabric model. Each is run on every
// rail at once, so that it can name a NIC, and those with a floor are told the healthy rate.
#pragma once

#include "tests/scoring/score.h"

namespace fabricbench {

// As NVIDIA ClusterKit: flags each pair under 93% of the best. A NIC is named if most of its pairs
// are flagged.
Answer all_pairs(const Scenario& scenario);
// As Google's cluster health scanner: pairs, and then each suspect with a node that passed.
Answer two_round_retest(const Scenario& scenario);
// As NVIDIA's Cluster Readiness Engine: a ring in each leaf; one that fails is halved.
Answer bisection(const Scenario& scenario);

}  // namespace fabricbench
