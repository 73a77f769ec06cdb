#pragma once

#include <algorithm>

#include "common/names.h"

namespace fabricbench {

// The two metrics of a scaling series, as opposed to those of its points.
inline constexpr const char* kEfficiency = "efficiency";
inline constexpr const char* kRelativeEfficiency = "relative_efficiency";

inline bool is_on_efficiency(const pb::Threshold& threshold) {
  return threshold.metric() == kEfficiency || threshold.metric() == kRelativeEfficiency;
}

// The node's own backend if the step runs on it, and otherwise the first that the step runs on.
inline pb::Backend backend_for(const pb::Step& step, const pb::Node& node) {
  const bool has_own =
      std::ranges::count(step.variants(), node.inventory().backend(), &pb::Variant::backend) > 0;
  return has_own ? node.inventory().backend() : step.variants(0).backend();
}

// The step must run on that backend.
inline const pb::Variant& variant_for(const pb::Step& step, pb::Backend backend) {
  return *std::ranges::find(step.variants(), backend, &pb::Variant::backend);
}

}  // namespace fabricbench
