// Which results should have had a reference.
#pragma once

#include "domain/params.h"

namespace fabricbench {

// False for one that its own check judges, such as memory_test's.
bool needs_reference(const pb::BenchmarkSpec& benchmark, const pb::Point& point);

// Its scaling efficiency was held to a threshold.
bool is_judged_by_efficiency(const pb::Run& run, const pb::Task& task);

}  // namespace fabricbench
