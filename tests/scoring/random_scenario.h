// Seeded clusters with planted faults. docs/performance.md describes the mix.
#pragma once

#include "tools/simulate/simulator.h"

namespace fabricbench {

struct ScenarioMix {
  int fewest_nodes = 8;
  int most_nodes = 4096;
  int most_faults = 5;
  // Without one, no fault is planted in a switch or uplink, since those then have no name.
  bool with_topology = true;
};

Scenario random_scenario(std::uint32_t seed, const ScenarioMix& mix);

// The `fabric` suite on that scenario, with `--set` values.
Simulation diagnose(const Scenario& scenario, const std::vector<std::string>& overrides = {});

// As a file for `fabricbench simulate`.
std::string to_yaml(const Scenario& scenario);

// Some fault could be removed, or moved to another part, and neither any pair's rate nor
// the load that two sibling switches carry would change by as much as the tolerance. This is
// decided from the scenario alone.
bool is_ambiguous(const Scenario& scenario);

}  // namespace fabricbench
