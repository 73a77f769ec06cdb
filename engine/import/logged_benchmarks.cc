#include "engine/import/logged_benchmarks.h"

#include "domain/collectives.h"
#include "domain/params.h"

namespace fabricbench {
namespace {

struct SuiteMetric {
  const char* name;
  const char* description;
  bool higher_is_better = true;
  bool headline = true;
};

void declare_suite(const char* name, const char* description,
                   const std::vector<SuiteMetric>& metrics, pb::Catalog& catalog) {
  pb::BenchmarkSpec& spec = *catalog.add_benchmarks();
  spec.set_name(name);
  spec.set_description(description);
  spec.set_scope(pb::SCOPE_NODE);
  for (const SuiteMetric& given : metrics) {
    pb::MetricSpec& metric = *spec.add_metrics();
    metric.set_name(given.name);
    metric.set_description(given.description);
    metric.set_higher_is_better(given.higher_is_better);
    metric.set_headline(given.headline);
  }
}

pb::Catalog suite_catalog() {
  pb::Catalog catalog;
  declare_suite(kMlperfInference, "An MLPerf Inference performance run",
                {{.name = "tokens_per_s", .description = "output tokens, for a language model"},
                 {.name = "samples_per_s", .description = "in the Offline and Server scenarios"},
                 {.name = "latency_us",
                  .description = "the tail that a stream scenario is scored by",
                  .higher_is_better = false},
                 {.name = "stream_count",
                  .description = "samples in a query: MultiStream's score before 2.0"},
                 {.name = "p99_latency_us",
                  .description = "of a whole query",
                  .higher_is_better = false,
                  .headline = false},
                 {.name = "p99_first_token_us",
                  .description = "time to the first token",
                  .higher_is_better = false,
                  .headline = false},
                 {.name = "p99_output_token_us",
                  .description = "time for each token after it",
                  .higher_is_better = false,
                  .headline = false}},
                catalog);
  declare_suite(kMlperfTraining, "One MLPerf Training run",
                {{.name = "time_to_train_s",
                  .description = "from run_start to a successful run_stop",
                  .higher_is_better = false}},
                catalog);
  declare_suite(
      kSpecCpu, "A SPEC CPU result",
      {{.name = "ratio", .description = "SPEC's rate or speed, against its reference machine"},
       {.name = "run_time_s",
        .description = "of the selected iteration",
        .higher_is_better = false},
       {.name = "copy_count",
        .description = "copies in a rate run, or threads in a speed run",
        .headline = false}},
      catalog);
  return catalog;
}

}  // namespace

const std::vector<std::string>& logged_collectives() {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> all;
    for (const CollectiveTraits& collective : nccl_tests_collectives()) {
      all.emplace_back(collective.name);
    }
    // A log's rows do not tell these from the others, so it has to name them.
    all.insert(all.end(), {"hypercube", "alltoallv", "all_reduce_bias"});
    return all;
  }();
  return names;
}

const pb::BenchmarkSpec* find_suite_benchmark(const std::string& name) {
  static const pb::Catalog catalog = suite_catalog();
  return find_benchmark(catalog, name);
}

}  // namespace fabricbench
