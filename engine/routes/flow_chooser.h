// Chooses a flow through one given part, and through as little else in doubt as it can.
#pragma once

#include <optional>

#include "engine/routes/flow_round.h"

namespace fabricbench {

struct FlowGoal {
  RoutePart through;
  // The hypothesis that the flow is to test; null for a part that is merely owed a test.
  const RouteHypothesis* hypothesis = nullptr;
  // The flow is of no use if it passes through this too.
  std::optional<RoutePart> avoiding;
};

// Adds the best flow or pair to the round. False if none would do.
bool add_flow_for(FlowRound& round, const FlowGoal& goal);

// It should get a flow in this round, besides those that the round has so far.
bool needs_a_flow(const FlowRound& round, int link);

}  // namespace fabricbench
