#include "kernels/harness/benchmark.h"

#include "common/error.h"
#include "common/units.h"
#include "domain/older_runs.h"

namespace fabricbench {
namespace {

std::vector<MetricDeclaration> timing_metrics() {
  std::vector<MetricDeclaration> metrics = {
      {.name = metric_key::kTime, .description = "median time of one call"},
      {.name = "time_p95_us", .description = "95th percentile of the samples"},
      {.name = "time_p99_us", .description = "99th percentile of the samples"},
      {.name = "time_min_us", .description = "fastest sample"},
      {.name = "time_max_us", .description = "slowest sample"},
      {.name = metric_key::kTimeCiLow,
       .description = "low end of the median's confidence interval"},
      {.name = metric_key::kTimeCiHigh, .description = "high end of that interval"},
      {.name = metric_key::kSpread,
       .description = "robust deviation of the samples over the median"}};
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
  if (declaration.sustained) {
    metric.set_sustained(true);
  }
  if (declaration.measures) {
    metric.mutable_measures()->set_ceiling(*declaration.measures);
    for (const auto& [key, choices] : declaration.measures_only_at) {
      pb::Sweep& allowed = *metric.mutable_measures()->add_only_at();
      allowed.set_key(key);
      for (const std::string& choice : choices) {
        allowed.add_values()->set_text(choice);
      }
    }
  }
  if (const auto& decay = declaration.decay) {
    metric.mutable_decay()->set_start_metric(decay->start_metric);
    metric.mutable_decay()->set_end_metric(decay->end_metric);
  }
  if (const auto& largest = declaration.largest) {
    pb::LargestSpec& rule = *metric.mutable_largest();
    rule.set_param(largest->param);
    rule.mutable_objectives()->insert(largest->objectives.begin(), largest->objectives.end());
    rule.set_remark_if_none(largest->remark_if_none);
  }
}

void add_param(pb::BenchmarkSpec& spec, const ParamDeclaration& declaration) {
  auto& param = *spec.add_params();
  param.set_name(declaration.name);
  param.set_type(declaration.type);
  param.set_description(declaration.description);
  param.set_cpu_default(declaration.host_default);
  param.set_cuda_default(declaration.gpu_default);
  param.mutable_choices()->Add(declaration.choices.begin(), declaration.choices.end());
  param.set_minimum(declaration.minimum);
  param.set_maximum(declaration.maximum);
  if (!declaration.coverage_metric.empty()) {
    param.set_coverage_metric(declaration.coverage_metric);
  }
  if (declaration.names_model) {
    param.set_names_model(true);
  }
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
  spec.set_revision(kDeclarationRevision);
  for (const BackendTraits& backend : all_backends()) {
    if (!declaration.only_on || backend.processor == *declaration.only_on) {
      spec.add_backends(backend.backend);
    }
  }
  spec.set_ranks_take_turns(declaration.ranks_take_turns);
  spec.set_minimum_gpus(declaration.minimum_gpus);
  spec.set_needs_storage(declaration.needs_storage);
  spec.set_scaling_metric(declaration.scaling_metric);
  spec.set_probes_fabric(declaration.probes_fabric);
  spec.set_spans_nodes(declaration.spans_nodes);
  spec.set_runs_alone(declaration.runs_alone);
  spec.mutable_algorithms()->Add(declaration.algorithms.begin(), declaration.algorithms.end());
  if (declaration.resource) {
    spec.set_resource(*declaration.resource);
  }
  if (declaration.is_training_step) {
    spec.set_is_training_step(true);
  }
  for (const auto& param : declaration.params) {
    add_param(spec, param);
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
