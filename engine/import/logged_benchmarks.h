// The benchmarks of other tools whose results can be imported.
#pragma once

#include <string>
#include <vector>

#include "common/names.h"

namespace fabricbench {

// The collectives that nccl-tests and rccl-tests have.
const std::vector<std::string>& logged_collectives();

// MLPerf Inference, MLPerf Training or SPEC CPU; null for any other name. Of the metrics that a
// point has, the first is its score.
const pb::BenchmarkSpec* find_suite_benchmark(const std::string& name);

}  // namespace fabricbench
