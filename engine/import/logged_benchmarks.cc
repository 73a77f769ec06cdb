#include "engine/import/logged_benchmarks.h"

#include "domain/collectives.h"
#include "domain/params.h"

namespace fabricbench {
namespace {

struct SuiteMetric {
  const char* name;
  const char* description;
  bool higher_is_better;
  bool headline;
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
                {{"tokens_per_s", "output tokens, for a language model", true, true},
                 {"samples_per_s", "in the Offline and Server scenarios", true, true},
                 {"latency_us", "the tail that a stream scenario is scored by", false, true},
                 {"stream_count", "samples in a query: MultiStream's score before 2.0", true, true},
                 {"p99_latency_us", "of a whole query", false, false},
                 {"p99_first_token_us", "time to the first token", false, false},
                 {"p99_output_token_us", "time for each token after it", false, false}},
                catalog);
  declare_suite(kMlperfTraining, "One MLPerf Training run",
                {{"time_to_train_s", "from run_start to a successful run_stop", false, true}},
                catalog);
  declare_suite(kSpecCpu, "A SPEC CPU result",
                {{"ratio", "SPEC's rate or speed, against its reference machine", true, true},
                 {"run_time_s", "of the selected iteration", false, true},
                 {"copy_count", "copies in a rate run, or threads in a speed run", true, false}},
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
