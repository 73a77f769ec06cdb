// A declaration refers to the benchmark's other metrics and parameters by name. A misspelt one
// would not fail: the figure that depends on it would only be missing.
#include <gtest/gtest.h>

#include <algorithm>

#include "domain/training_step.h"
#include "kernels/registry/registry.h"

namespace fabricbench {
namespace {

const pb::ParamSpec* param_stored_as(const pb::BenchmarkSpec& benchmark, const std::string& key) {
  const auto found = std::ranges::find(benchmark.params(), key, stored_key);
  return found == benchmark.params().end() ? nullptr : &*found;
}

struct DeclaredReferences {
  std::vector<std::string> metrics;
  std::vector<std::string> params;
};

DeclaredReferences references_in(const pb::BenchmarkSpec& benchmark) {
  DeclaredReferences wanted;
  if (!benchmark.scaling_metric().empty()) {
    wanted.metrics.push_back(benchmark.scaling_metric());
  }
  for (const CoverageParam& coverage : coverage_params(benchmark)) {
    wanted.metrics.push_back(coverage.metric);
  }
  for (const pb::MetricSpec& metric : benchmark.metrics()) {
    if (metric.has_decay()) {
      wanted.metrics.insert(wanted.metrics.end(),
                            {metric.decay().start_metric(), metric.decay().end_metric()});
    }
    if (metric.has_largest()) {
      wanted.params.push_back(metric.largest().param());
    }
    for (const auto& [limited, objective] : metric.largest().objectives()) {
      wanted.metrics.push_back(limited);
      wanted.params.push_back(objective);
    }
    const pb::Ceiling ceiling = metric.measures().ceiling();
    if (ceiling == pb::CEILING_MATRIX_RATE) {
      wanted.params.insert(wanted.params.end(), {param_key::kDtype, param_key::kShape});
    } else if (ceiling == pb::CEILING_MEMORY_BANDWIDTH ||
               ceiling == pb::CEILING_ALL_REDUCE_BANDWIDTH) {
      wanted.params.emplace_back(param_key::kSize);
    }
  }
  if (benchmark.is_training_step()) {
    wanted.metrics.insert(
        wanted.metrics.end(),
        {training_key::kComputeTime, training_key::kBackwardTime, training_key::kGradientBytes});
    wanted.params.insert(wanted.params.end(), {training_key::kLayers, training_key::kTensorParallel,
                                               training_key::kBucket, training_key::kScaling});
  }
  return wanted;
}

TEST(BenchmarkDeclarations, ReferOnlyToWhatTheBenchmarkHas) {
  for (const Benchmark& benchmark : all_benchmarks()) {
    const pb::BenchmarkSpec& spec = benchmark.spec;
    const DeclaredReferences wanted = references_in(spec);
    for (const std::string& metric : wanted.metrics) {
      EXPECT_NE(find_metric(spec, metric), nullptr) << spec.name() << " lacks " << metric;
    }
    for (const std::string& key : wanted.params) {
      EXPECT_NE(param_stored_as(spec, key), nullptr) << spec.name() << " lacks " << key;
    }
  }
}

TEST(BenchmarkDeclarations, CeilingsAreLimitedToChoicesThatExist) {
  for (const Benchmark& benchmark : all_benchmarks()) {
    for (const pb::MetricSpec& metric : benchmark.spec.metrics()) {
      for (const pb::Sweep& allowed : metric.measures().only_at()) {
        const pb::ParamSpec* param = param_stored_as(benchmark.spec, allowed.key());
        ASSERT_NE(param, nullptr) << benchmark.spec.name() << " lacks " << allowed.key();
        for (const pb::Value& value : allowed.values()) {
          EXPECT_EQ(std::ranges::count(param->choices(), value.text()), 1) << value.text();
        }
      }
    }
  }
}

}  // namespace
}  // namespace fabricbench
