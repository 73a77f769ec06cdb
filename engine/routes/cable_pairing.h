// Works out which two links are the two directions of one cable.
#pragma once

#include <span>
#include <vector>

#include "engine/routes/route_graph.h"

namespace fabricbench {

// Also sets each link's `cable`.
std::vector<TracedCable> pair_into_cables(const TraceSet& set, const Aliases& aliases,
                                          std::span<const TracedSwitch> switches,
                                          std::vector<Link>& links);

}  // namespace fabricbench
