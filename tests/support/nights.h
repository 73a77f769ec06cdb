#pragma once

#include <random>

#include "domain/device_name.h"
#include "domain/params.h"
#include "engine/analysis/analysis.h"
#include "tests/support/runs.h"

namespace fabricbench {

// A finished GEMM run that has not been analysed, in which each GPU reached `tflops(node, gpu)`.
inline pb::Run gemm_night(int id, int nodes, int gpus,
                          const std::function<double(int, int)>& tflops) {
  static const pb::Run empty =
      test_run("{name: nightly, track_drift: true, benchmarks: [gemm]}", 0, 0);
  pb::Run run;
  *run.mutable_manifest()->mutable_job() = empty.manifest().job();
  *run.mutable_manifest()->mutable_catalog()->add_benchmarks() =
      *find_benchmark(empty.manifest().catalog(), "gemm");
  run.set_id(std::to_string(id));
  run.set_name("nightly");
  run.set_state(pb::RUN_STATE_FINISHED);
  run.set_submitted_unix_ms(std::int64_t{id} * 86'400'000);
  run.set_finished_unix_ms(run.submitted_unix_ms());
  for (int node = 0; node < nodes; ++node) {
    const pb::Node& described = *run.mutable_manifest()->add_nodes() =
        test_node(fmt::format("n{}", node + 1), gpus);
    pb::Task& task = *run.add_tasks();
    task.set_id(node + 1);
    task.set_step(1);
    task.set_benchmark("gemm");
    task.set_backend(pb::BACKEND_CUDA);
    task.set_status(pb::TASK_STATUS_OK);
    task.add_nodes(described.name());
    for (int gpu = 0; gpu < gpus; ++gpu) {
      pb::Point& point = *task.add_points();
      point.set_node(described.name());
      point.set_device(device_name(described.inventory().gpus(gpu)));
      point.set_wrong(0);
      (*point.mutable_metrics())["tflops"] = tflops(node, gpu);
    }
  }
  return run;
}

// Around 1.
inline double noisy(std::mt19937_64& random, double deviation) {
  return std::normal_distribution(1.0, deviation)(random);
}

}  // namespace fabricbench
