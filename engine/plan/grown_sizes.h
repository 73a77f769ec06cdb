#pragma once

#include "domain/params.h"

namespace fabricbench {

// Applies a collective's `size_ranks`, and removes it. Each rank's share of a fixed size shrinks as
// ranks are added, until a ring's time is mostly the latency of its steps. The planner does this,
// so that workers of every release agree on the size.
void grow_size_with_ranks(const pb::Manifest& manifest, const pb::Task& task, Params& params);

}  // namespace fabricbench
