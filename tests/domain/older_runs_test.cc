#include "domain/older_runs.h"

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include "domain/params.h"

namespace fabricbench {
namespace {

pb::Run older_run_from(const std::string& text) {
  pb::Run run;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &run));
  complete_older_run(run);
  return run;
}

TEST(OlderRuns, ACatalogGainsTheDeclarationsThatItsReleaseKnewByName) {
  pb::Run run = older_run_from(R"(manifest { catalog {
      benchmarks { name: "burn" metrics { name: "sustained_tflops" per_watt: true } }
      benchmarks { name: "host_transfer" metrics { name: "bandwidth_gb_per_s" } }
      benchmarks { name: "memory_test" params { name: "size" type: PARAM_TYPE_SIZE } } } })");
  const pb::Catalog& catalog = run.manifest().catalog();
  const pb::BenchmarkSpec& burn = catalog.benchmarks(0);
  EXPECT_EQ(burn.resource(), pb::RESOURCE_COMPUTE);
  ASSERT_EQ(burn.metrics_size(), 1) << "it must gain no metric that it did not have";
  EXPECT_TRUE(burn.metrics(0).per_watt() && burn.metrics(0).sustained());
  EXPECT_EQ(burn.metrics(0).measures().ceiling(), pb::CEILING_MATRIX_RATE);
  EXPECT_EQ(catalog.benchmarks(1).metrics(0).measures().only_at_size(), 1);
  const auto coverage = coverage_params(catalog.benchmarks(2));
  ASSERT_EQ(coverage.size(), 1);
  EXPECT_EQ(coverage[0].key, "size_bytes");
  EXPECT_EQ(coverage[0].metric, "tested_bytes");

  const std::string once = run.DebugString();
  complete_older_run(run);
  EXPECT_EQ(run.DebugString(), once);
}

TEST(OlderRuns, NewerAndCustomDeclarationsAreLeftAlone) {
  const pb::Run run = older_run_from(R"(manifest { catalog {
      benchmarks { name: "gemm" revision: 1 } benchmarks { name: "burn" custom: true } } })");
  for (const pb::BenchmarkSpec& benchmark : run.manifest().catalog().benchmarks()) {
    EXPECT_FALSE(benchmark.has_resource()) << benchmark.name();
  }
}

TEST(OlderRuns, PhasesGetTheirKindsUnlessTheyHaveOne) {
  const pb::Run run = older_run_from(R"(tasks { rank_details {
      timeline { name: "preparing to connect" }
      timeline { name: "waiting at the rendezvous" }
      timeline { name: "connecting to the other ranks" }
      timeline { name: "measuring size=4M" }
      timeline { name: "finishing" }
      timeline { name: "reworded" kind: PHASE_KIND_MEASURING } } })");
  std::vector<std::string> kinds;
  for (const pb::PhaseStart& phase : run.tasks(0).rank_details(0).timeline()) {
    kinds.push_back(name_of(phase.kind()));
  }
  EXPECT_THAT(kinds, ::testing::ElementsAre("starting", "rendezvous", "rendezvous", "measuring",
                                            "finishing", "measuring"));
  EXPECT_FALSE(run.has_manifest());
}

}  // namespace
}  // namespace fabricbench
