#pragma once

#include <vector>

#include "kernels/harness/benchmark.h"

namespace fabricbench {

const std::vector<Benchmark>& all_benchmarks();
// Their declarations: all that the controller learns of them.
pb::Catalog built_in_catalog();

Benchmark burn_benchmark();
Benchmark collective_benchmark(Collective collective);
Benchmark fabric_probe_benchmark();
Benchmark gemm_benchmark();
Benchmark gemm_shapes_benchmark();
Benchmark gpu_copy_benchmark();
Benchmark host_transfer_benchmark();
Benchmark launch_latency_benchmark();
Benchmark memory_bandwidth_benchmark();
Benchmark memory_latency_benchmark();
Benchmark memory_test_benchmark();
Benchmark storage_benchmark();

Benchmark inference_step_benchmark();
Benchmark load_test_benchmark();
Benchmark train_step_benchmark();
// Not among all_benchmarks(): each agent's operator registers their own.
Benchmark custom_benchmark(const pb::CustomBenchmark& custom);

}  // namespace fabricbench
