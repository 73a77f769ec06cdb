// The benchmarks of other tools whose results can be imported.
#pragma once

#include <string>
#include <vector>

#include "common/names.h"

namespace fabricbench {

inline constexpr const char* kMlperfInference = "mlperf_inference";
inline constexpr const char* kMlperfTraining = "mlperf_training";
inline constexpr const char* kSpecCpu = "spec_cpu";
// The flag among the parameters of those three's points that says whether a result kept to the
// suite's rules.
inline constexpr const char* kValidParam = "valid";

// The collectives that nccl-tests and rccl-tests have.
const std::vector<std::string>& logged_collectives();

// MLPerf Inference, MLPerf Training or SPEC CPU; null for any other name. Of the metrics that a
// point has, the first is its score.
const pb::BenchmarkSpec* find_suite_benchmark(const std::string& name);

}  // namespace fabricbench
