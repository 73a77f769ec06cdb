#pragma once

#include "engine/fabric/probes.h"

namespace fabricbench {

// What like paths are held against, besides each other.
struct RateReferences {
  double tolerance = 0;
  // 0 if it is not known.
  double link_gb_per_s = 0;
  // That of the next shorter paths, and how many more levels of switches these cross.
  std::optional<PathStandard> shorter;
  int further_levels = 1;
};

PathStandard standard_of_rates(const std::vector<double>& rates, const RateReferences& references);

// Finds what each kind of path should give, and points every probe to its standard.
void assign_standards(const FabricMap& map, ProbeSet& set);

bool is_high_latency(double latency_us, double usual_us);

}  // namespace fabricbench
