#pragma once

#include <vector>

#include "tools/simulate/answers.h"

namespace fabricbench {

struct Simulation {
  // Ended, analysed and marked as simulated. Nothing in it tells of the planted faults.
  pb::Run run;
  // How long the planner took over each round, and the analysis after the last.
  std::vector<double> thinking_s;
  // How long the rounds themselves would have taken. It is modelled only where there are cables.
  double probing_s = 0;
};

// Runs a job of fabric probes through the planner and the analysis that a controller uses,
// with a model of the fabric in the agents' place.
Simulation simulate(const Scenario& scenario, const pb::Job& job, const pb::Catalog& catalog);

}  // namespace fabricbench
