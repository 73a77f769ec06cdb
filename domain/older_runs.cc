// The tables here are frozen. They describe releases that have shipped, and do not follow later
// changes to the benchmarks or the workers.
#include "domain/older_runs.h"

#include <google/protobuf/text_format.h>

#include <algorithm>

#include "common/error.h"
#include "domain/params.h"

namespace fabricbench {
namespace {

// What catalogs without a revision leave unsaid.
constexpr const char* kUndeclaredBeforeRevision1 = R"(
  benchmarks {
    name: "gemm"
    resource: RESOURCE_COMPUTE
    metrics { name: "tflops" measures { ceiling: CEILING_MATRIX_RATE } }
    metrics { name: "sustained_tflops" sustained: true measures { ceiling: CEILING_MATRIX_RATE } }
  }
  benchmarks {
    name: "gemm_shapes"
    metrics { name: "tflops" measures { ceiling: CEILING_MATRIX_RATE } }
  }
  benchmarks {
    name: "burn"
    resource: RESOURCE_COMPUTE
    metrics { name: "sustained_tflops" sustained: true measures { ceiling: CEILING_MATRIX_RATE } }
    metrics {
      name: "decay_percent"
      decay { start_metric: "start_tflops" end_metric: "end_tflops" }
    }
  }
  benchmarks {
    name: "memory_bandwidth"
    resource: RESOURCE_MEMORY
    metrics { name: "bandwidth_gb_per_s" measures { ceiling: CEILING_MEMORY_BANDWIDTH } }
  }
  benchmarks {
    name: "memory_test"
    params { name: "size" coverage_metric: "tested_bytes" }
    params { name: "coverage" coverage_metric: "covered_percent" }
  }
  benchmarks {
    name: "host_transfer"
    metrics {
      name: "bandwidth_gb_per_s"
      measures {
        ceiling: CEILING_HOST_BANDWIDTH
        only_at { key: "direction" values { text: "to_device" } values { text: "to_host" } }
      }
    }
  }
  benchmarks { name: "gpu_copy" resource: RESOURCE_GPU_LINKS }
  benchmarks {
    name: "launch_latency"
    metrics {
      name: "time_us"
      measures {
        ceiling: CEILING_LAUNCH_TIME
        only_at { key: "mode" values { text: "launch" } }
      }
    }
  }
  benchmarks {
    name: "all_reduce"
    resource: RESOURCE_GPU_LINKS
    metrics { name: "busbw_gb_per_s" measures { ceiling: CEILING_ALL_REDUCE_BANDWIDTH } }
  }
  benchmarks {
    name: "train_step"
    is_training_step: true
    params { name: "model" names_model: true }
  }
  benchmarks {
    name: "inference_step"
    params { name: "model" names_model: true }
    metrics {
      name: "largest_batch_count"
      largest {
        param: "batch"
        objectives { key: "per_token_us" value: "objective_s" }
        objectives { key: "first_token_us" value: "first_token_objective_s" }
        remark_if_none: "at some context, not even the smallest batch met the objective"
      }
    }
  }
)";

const pb::Catalog& undeclared_before_revision_1() {
  static const pb::Catalog catalog = [] {
    pb::Catalog parsed;
    if (!google::protobuf::TextFormat::ParseFromString(kUndeclaredBeforeRevision1, &parsed)) {
      fail(ErrorKind::failed, "the table of older benchmarks does not fit job.proto");
    }
    return parsed;
  }();
  return catalog;
}

// Adds nothing for a parameter or metric that the older benchmark did not have.
template <typename Specs>
void merge_by_name(const Specs& additions, Specs& specs) {
  for (const auto& addition : additions) {
    for (auto& spec : specs) {
      if (spec.name() == addition.name()) {
        spec.MergeFrom(addition);
      }
    }
  }
}

}  // namespace

void complete_older_catalog(pb::Catalog& catalog) {
  for (pb::BenchmarkSpec& benchmark : *catalog.mutable_benchmarks()) {
    if (benchmark.has_revision() || benchmark.custom()) {
      continue;
    }
    benchmark.set_revision(1);
    if (const auto* known = find_benchmark(undeclared_before_revision_1(), benchmark.name())) {
      pb::BenchmarkSpec additions = *known;
      merge_by_name(additions.params(), *benchmark.mutable_params());
      merge_by_name(additions.metrics(), *benchmark.mutable_metrics());
      additions.clear_params();
      additions.clear_metrics();
      benchmark.MergeFrom(additions);
    }
  }
}

pb::PhaseKind kind_of_older_phase(std::string_view name) {
  if (name.starts_with("measuring")) {
    return pb::PHASE_KIND_MEASURING;
  }
  if (name == "finishing") {
    return pb::PHASE_KIND_FINISHING;
  }
  if (name == "waiting at the rendezvous" || name == "connecting to the other ranks") {
    return pb::PHASE_KIND_RENDEZVOUS;
  }
  return pb::PHASE_KIND_STARTING;
}

void complete_older_task(pb::Task& task) {
  for (pb::Rank& rank : *task.mutable_rank_details()) {
    for (pb::PhaseStart& phase : *rank.mutable_timeline()) {
      if (phase.kind() == pb::PHASE_KIND_UNSPECIFIED) {
        phase.set_kind(kind_of_older_phase(phase.name()));
      }
    }
  }
}

void complete_older_run(pb::Run& run) {
  if (run.manifest().has_catalog()) {
    complete_older_catalog(*run.mutable_manifest()->mutable_catalog());
  }
  std::ranges::for_each(*run.mutable_tasks(), complete_older_task);
}

}  // namespace fabricbench
