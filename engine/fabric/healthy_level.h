#pragma once

#include <vector>

namespace fabricbench {

// The median of the best sizeable cluster of rates. No fault makes a path faster, so this stays the
// healthy rate even when most are slow. `rates` must not be empty.
double healthy_level(std::vector<double> rates);

}  // namespace fabricbench
