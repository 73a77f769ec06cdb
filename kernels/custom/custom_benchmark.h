#pragma once

#include "kernels/harness/benchmark.h"

namespace fabricbench {

// Runs a program that an agent's operator has registered.
Benchmark custom_benchmark(const pb::CustomBenchmark& custom);

}  // namespace fabricbench
