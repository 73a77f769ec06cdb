// Which results should have had a reference.
#pragma once

#include "domain/params.h"

namespace fabricbench {

// False for a point that measures no speed, and is judged only by whether its data was right.
bool needs_reference(const pb::BenchmarkSpec& benchmark, const pb::Point& point);

// Its scaling efficiency was held to a threshold.
bool is_judged_by_efficiency(const pb::Run& run, const pb::Task& task);

}  // namespace fabricbench
