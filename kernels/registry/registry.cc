#include "kernels/registry/registry.h"

namespace fabricbench {

// Each is defined in the source file of its name.
Benchmark burn_benchmark();
Benchmark collective_benchmark(Collective collective);
Benchmark fabric_probe_benchmark();
Benchmark gemm_benchmark();
Benchmark gemm_shapes_benchmark();
Benchmark gpu_copy_benchmark();
Benchmark host_transfer_benchmark();
Benchmark inference_step_benchmark();
Benchmark launch_latency_benchmark();
Benchmark load_test_benchmark();
Benchmark memory_bandwidth_benchmark();
Benchmark memory_latency_benchmark();
Benchmark memory_test_benchmark();
Benchmark storage_benchmark();
Benchmark train_step_benchmark();

const std::vector<Benchmark>& all_benchmarks() {
  static const std::vector<Benchmark> benchmarks = {
      gemm_benchmark(),
      gemm_shapes_benchmark(),
      burn_benchmark(),
      memory_bandwidth_benchmark(),
      memory_latency_benchmark(),
      memory_test_benchmark(),
      host_transfer_benchmark(),
      gpu_copy_benchmark(),
      launch_latency_benchmark(),
      storage_benchmark(),
      collective_benchmark(Collective::all_reduce),
      collective_benchmark(Collective::all_gather),
      collective_benchmark(Collective::reduce_scatter),
      collective_benchmark(Collective::broadcast),
      collective_benchmark(Collective::reduce),
      collective_benchmark(Collective::alltoall),
      collective_benchmark(Collective::sendrecv),
      fabric_probe_benchmark(),
      train_step_benchmark(),
      inference_step_benchmark(),
      load_test_benchmark(),
  };
  return benchmarks;
}

pb::Catalog built_in_catalog() {
  pb::Catalog catalog;
  for (const Benchmark& benchmark : all_benchmarks()) {
    *catalog.add_benchmarks() = benchmark.spec;
  }
  return catalog;
}

}  // namespace fabricbench
