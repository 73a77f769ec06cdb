#pragma once

#include <vector>

#include "kernels/harness/benchmark.h"

namespace fabricbench {

const std::vector<Benchmark>& all_benchmarks();
// Their declarations: all that the controller learns of them.
pb::Catalog built_in_catalog();

}  // namespace fabricbench
