#include "engine/analysis/optional_steps.h"

#include <set>

#include "tests/support/played_runs.h"

namespace fabricbench {
namespace {

constexpr const char* kOptionalGemm = "benchmarks: [memory_test, {name: gemm, optional: true}]";

// The workers of these nodes refuse every case of the last step.
pb::Run refused_on(const std::set<std::string>& nodes, pb::Run run) {
  run = plan_whole_run(std::move(run));
  for (pb::Task& task : *run.mutable_tasks()) {
    if (std::cmp_equal(task.step(), run.manifest().job().steps_size()) &&
        nodes.contains(task.nodes(0))) {
      task.set_status(pb::TASK_STATUS_UNSUPPORTED);
      task.set_reason("it has no fp8");
    } else {
      task.set_status(pb::TASK_STATUS_OK);
      add_played_points(run.manifest(), [](pb::Task&, pb::Point&) {}, task);
    }
  }
  analyze(run);
  return run;
}

TEST(OptionalSteps, OneThatTheHardwareCannotDoIsLeftOutWithANote) {
  const pb::Run run = refused_on({"n1", "n2"}, test_run(kOptionalGemm, 2, 1));
  EXPECT_EQ(run.verdict(), pb::VERDICT_PASS);
  EXPECT_THAT(run.notes(), ::testing::Contains("gemm was left out on n[1-2]: it has no fp8"));
}

TEST(OptionalSteps, ANodeThatRefusesWhatItsLikeHasMeasuredIsUnmeasured) {
  pb::Run run = test_run(kOptionalGemm, 2, 1);
  EXPECT_THAT(refused_on({"n2"}, run).unmeasured(), ElementsAre(HasSubstr("gemm on n2")));
  inventory_at(run, 1).mutable_gpus(0)->set_model("NVIDIA A100-SXM4-80GB");
  EXPECT_THAT(refused_on({"n2"}, run).unmeasured(), IsEmpty());
}

TEST(OptionalSteps, ARequiredStepOrAWholeJobIsNeverLeftOut) {
  for (const char* job :
       {"benchmarks: [memory_test, gemm]", "benchmarks: [{name: gemm, optional: true}]"}) {
    EXPECT_EQ(refused_on({"n1"}, test_run(job, 1, 1)).verdict(), pb::VERDICT_INCONCLUSIVE) << job;
  }
}

}  // namespace
}  // namespace fabricbench
