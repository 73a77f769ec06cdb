// One replica that serves with continuous batching. docs/predict.md derives it.
#pragma once

#include "tools/sizing/training.h"

namespace fabricbench::planning {

struct ServingLayout {
  std::int64_t tensor = 1;
  std::int64_t pipeline = 1;
  // Requests in progress.
  std::int64_t batch = 1;

  std::int64_t gpus() const { return tensor * pipeline; }
};

// Means, with no waiting in a queue.
struct Serving {
  double first_token_s = 0;
  double output_token_s = 0;
  // Of output.
  double tokens_per_s = 0;
  MemoryUse memory;
};

// Needs a plan for inference, and a layout that divides the model.
Serving serve(const Plan& plan, const Machine& machine, const ServingLayout& layout);
// A whole number; 1 where the plan names no demand.
double replicas_needed(const InferencePlan& plan, const Serving& serving);

}  // namespace fabricbench::planning
