// Made-up measurements, for the tests of planning.
#pragma once

#include "domain/params.h"
#include "tests/support/runs.h"

namespace fabricbench {

using MetricValues = std::map<std::string, double>;

// With no GPUs, its nodes have a CPU.
inline pb::Run measured_run(int nodes, int gpus, const std::string& model = "NVIDIA H200") {
  pb::Run run;
  run.set_id("7");
  *run.mutable_manifest()->mutable_catalog() = built_in_catalog();
  for (int i = 1; i <= nodes; ++i) {
    *run.mutable_manifest()->add_nodes() = test_node(fmt::format("n{}", i), gpus, model);
  }
  return run;
}

// On the first `nodes` of the run, with a rank for each GPU or else each node.
inline pb::Task& add_measured_task(pb::Run& run, const std::string& benchmark, int nodes) {
  pb::Task& task = *run.add_tasks();
  task.set_id(run.tasks_size());
  task.set_benchmark(benchmark);
  task.set_status(pb::TASK_STATUS_OK);
  for (int i = 0; i < nodes; ++i) {
    const pb::Node& node = run.manifest().nodes(i);
    task.set_backend(node.inventory().backend());
    task.add_nodes(node.name());
    for (int gpu = 0; gpu < std::max(node.inventory().gpus_size(), 1); ++gpu) {
      pb::Rank& rank = *task.add_rank_details();
      rank.set_node(node.name());
      rank.set_device(node.inventory().gpus().empty() ? "host" : fmt::format("gpu{}", gpu));
    }
  }
  task.set_ranks(task.rank_details_size());
  return task;
}

inline pb::Point& add_measured_point(pb::Task& task, const std::map<std::string, pb::Value>& params,
                                     const MetricValues& metrics, const std::string& device = "") {
  pb::Point& point = *task.add_points();
  point.mutable_params()->insert(params.begin(), params.end());
  point.mutable_metrics()->insert(metrics.begin(), metrics.end());
  if (!device.empty()) {
    point.set_node(task.nodes(0));
    point.set_device(device);
  }
  return point;
}

inline void add_measured_gemm(pb::Run& run, const std::string& device, const std::string& dtype,
                              const std::string& shape, const MetricValues& metrics) {
  add_measured_point(add_measured_task(run, "gemm", 1),
                     {{"dtype", text_value(dtype)}, {"shape", text_value(shape)}}, metrics, device);
}

inline void add_measured_memory(pb::Run& run, const std::string& device, std::uint64_t bytes,
                                double gb_per_s) {
  pb::Point& point = add_measured_point(add_measured_task(run, "memory_bandwidth", 1),
                                        {{"size_bytes", integer_value(bytes)}},
                                        {{"bandwidth_gb_per_s", gb_per_s}}, device);
  if (bytes >= 1 << 30) {
    (*point.mutable_bounded_by())["bandwidth_gb_per_s"] = "memory";
  }
}

// Sizes from 1K to 256M, taking `time_us(bytes)`.
inline pb::Task& add_measured_sweep(pb::Run& run, const std::string& benchmark, int nodes,
                                    const std::function<double(double)>& time_us) {
  pb::Task& task = add_measured_task(run, benchmark, nodes);
  task.mutable_controls()->set_algorithm("auto");
  for (std::uint64_t bytes = 1 << 10; bytes <= 1 << 28; bytes *= 8) {
    add_measured_point(task, {{"size_bytes", integer_value(bytes)}},
                       {{"time_us", time_us(static_cast<double>(bytes))}});
  }
  return task;
}

}  // namespace fabricbench
