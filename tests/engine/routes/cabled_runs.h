// Diagnoses of a simulated ECMP fabric: eight leaves of four nodes, under four spines.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <string>

#include "engine/analysis/analysis.h"
#include "tests/scoring/random_scenario.h"

namespace fabricbench {

inline pb::Run diagnose_cables(const std::string& settings, const std::string& faults = "") {
  return diagnose(parse_scenario("s.yaml", fmt::format("{{nodes: 32, rails: 1, nodes_per_leaf: 4, "
                                                       "routing: ecmp, {} faults: [{}]}}",
                                                       settings, faults)))
      .run;
}

// The run as it was before its analysis, after `change` has been made to each task.
inline pb::Run analyzed_again(pb::Run run, const std::function<void(pb::Task&)>& change) {
  run.clear_findings();
  run.clear_unmeasured();
  run.clear_fabrics();
  std::ranges::for_each(*run.mutable_tasks(), change);
  analyze(run);
  return run;
}

}  // namespace fabricbench
