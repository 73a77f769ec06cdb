#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "domain/result_keys.h"
#include "report/text/listings.h"
#include "report/text/run_report.h"
#include "tests/support/measured_runs.h"

namespace fabricbench {
namespace {

// An all_gather on four nodes and on five, which rounds its size down to `size_on_five`.
std::string report_of_rounded_size(std::uint64_t requested, std::uint64_t size_on_five) {
  pb::Run run = measured_run(5, 0);
  const MetricValues metrics = {{metric_key::kBusbw, 1}};
  add_measured_point(add_measured_task(run, "all_gather", 4),
                     {{param_key::kSize, integer_value(requested)}}, metrics);
  add_measured_point(add_measured_task(run, "all_gather", 5),
                     {{param_key::kSize, integer_value(size_on_five)},
                      {param_key::kRequestedSize, integer_value(requested)}},
                     metrics);
  for (const pb::Task& task : run.tasks()) {
    *run.add_scaling()->mutable_params() = task.points(0).params();
  }
  return render_run(run);
}

TEST(TextReport, ASizeIsShownAsRequestedUnlessRoundingChangedItMuch) {
  const std::string large = report_of_rounded_size(4 << 20, 4'194'240);
  EXPECT_THAT(large, ::testing::HasSubstr("size=4M"));
  EXPECT_THAT(large, ::testing::Not(::testing::HasSubstr("4194240")));
  EXPECT_THAT(report_of_rounded_size(1024, 960), ::testing::ContainsRegex("n\\[1-5\\] +960 "));
}

TEST(TextReport, NoNameOfABenchmarkRunsIntoItsDescription) {
  const pb::Catalog catalog = built_in_catalog();
  for (const pb::BenchmarkSpec& benchmark : catalog.benchmarks()) {
    const std::string text = render_benchmark(benchmark);
    for (const pb::ParamSpec& param : benchmark.params()) {
      EXPECT_THAT(text, ::testing::HasSubstr("\n  " + param.name() + " "));
    }
    for (const pb::MetricSpec& metric : benchmark.metrics()) {
      EXPECT_THAT(text, ::testing::HasSubstr("\n  " + metric.name() + " "));
    }
  }
}

}  // namespace
}  // namespace fabricbench
