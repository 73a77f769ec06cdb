#pragma once

#include <set>
#include <vector>

#include "engine/roofline/basis.h"
#include "tools/sizing/deployment.h"

namespace fabricbench::sizing {

struct NetworkQuestion {
  // Empty: those held out, or else two and four times the most that were measured.
  std::set<std::uint32_t> nodes;
  // Empty: all that were measured.
  std::set<std::uint32_t> fit_nodes;
  // Only what describes the fabric is read.
  GivenHardware fabric;
};

// The runs' collectives and training steps on other numbers of nodes. Throws bad_input if the runs
// hold no collective to fit.
pb::NetworkForecast forecast_network(const std::vector<pb::Run>& runs,
                                     const NetworkQuestion& question);

}  // namespace fabricbench::sizing
