#include "kernels/harness/benchmark.h"

#include "common/error.h"
#include "common/units.h"

namespace fabricbench {
namespace {

std::vector<MetricDeclaration> timing_metrics() {
  std::vector<MetricDeclaration> metrics = {
      {.name = "time_us", .description = "median time of one call"},
      {.name = "time_p95_us", .description = "95th percentile of the samples"},
      {.name = "time_p99_us", .description = "99th percentile of the samples"},
      {.name = "time_min_us", .description = "fastest sample"},
      {.name = "time_max_us", .description = "slowest sample"},
      {.name = "time_ci_low_us", .description = "low end of the median's confidence interval"},
      {.name = "time_ci_high_us", .description = "high end of that interval"},
      {.name = "spread_percent", .description = "robust deviation of the samples over the median"}};
  for (auto& metric : metrics) {
    metric.higher_is_better = false;
    metric.headline = false;
  }
  return metrics;
}

void add_metric(pb::BenchmarkSpec& spec, const MetricDeclaration& declaration) {
  auto& metric = *spec.add_metrics();
  metric.set_name(declaration.name);
  metric.set_description(declaration.description);
  metric.set_higher_is_better(declaration.higher_is_better);
  if (declaration.peer_tolerance) {
    metric.set_peer_tolerance(*declaration.peer_tolerance);
  }
  metric.set_per_watt(declaration.per_watt);
  metric.set_headline(declaration.headline);
}

}  // namespace

void Context::require_device_memory(std::uint64_t bytes) {
  const std::uint64_t free = device(0).free_bytes();
  if (any_rank(bytes > free)) {
    fail(ErrorKind::unsupported, "it needs {} of memory, and {}",
         format_bytes(static_cast<double>(bytes)),
         bytes > free ? format_bytes(static_cast<double>(free)) + " is free"
                      : "another rank has less free");
  }
}

pb::BenchmarkSpec declare(const BenchmarkDeclaration& declaration) {
  pb::BenchmarkSpec spec;
  spec.set_name(declaration.name);
  spec.set_description(declaration.description);
  spec.set_scope(declaration.scope);
  spec.mutable_backends()->Add(declaration.backends.begin(), declaration.backends.end());
  spec.set_ranks_take_turns(declaration.ranks_take_turns);
  spec.set_minimum_gpus(declaration.minimum_gpus);
  spec.set_needs_storage(declaration.needs_storage);
  spec.set_scaling_metric(declaration.scaling_metric);
  spec.set_probes_fabric(declaration.probes_fabric);
  spec.set_spans_nodes(declaration.spans_nodes);
  spec.set_runs_alone(declaration.runs_alone);
  spec.mutable_algorithms()->Add(declaration.algorithms.begin(), declaration.algorithms.end());
  for (const auto& declared : declaration.params) {
    auto& param = *spec.add_params();
    param.set_name(declared.name);
    param.set_type(declared.type);
    param.set_description(declared.description);
    param.set_cpu_default(declared.cpu_default);
    param.set_cuda_default(declared.cuda_default);
    param.mutable_choices()->Add(declared.choices.begin(), declared.choices.end());
    param.set_minimum(declared.minimum);
    param.set_maximum(declared.maximum);
  }
  for (const auto& metric : declaration.metrics) {
    add_metric(spec, metric);
  }
  if (declaration.timed) {
    for (const auto& metric : timing_metrics()) {
      if (find_metric(spec, metric.name) == nullptr) {
        add_metric(spec, metric);
      }
    }
  }
  return spec;
}

}  // namespace fabricbench
