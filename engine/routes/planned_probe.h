#pragma once

#include "engine/routes/traces.h"

namespace fabricbench {

// A task of a diagnosis with routes. `first` sends its forward flows.
struct PlannedProbe {
  Port first = 0;
  Port second = 0;
  pb::FlowPlan plan;
};

}  // namespace fabricbench
