#include "engine/plan/planner.h"

#include <rapidcheck.h>

#include <set>

#include "domain/job/request.h"
#include "tests/support/played_runs.h"

namespace fabricbench {
namespace {

std::vector<int> group_sizes(const pb::Run& run) {
  std::vector<int> sizes;
  const pb::Run planned = plan_whole_run(run);
  for (const pb::Task& task : planned.tasks()) {
    sizes.push_back(task.nodes_size());
  }
  return sizes;
}

TEST(Planner, ScalingDoublesAndEndsOnAllNodes) {
  const std::string job = "benchmarks: [{name: all_reduce, placement: scaling}]";
  EXPECT_THAT(group_sizes(test_run(job, 11, 8)), ElementsAre(1, 2, 4, 8, 11));
  EXPECT_THAT(group_sizes(test_run(job, 4, 1)), ElementsAre(2, 4));
}

TEST(Planner, ACollectiveTakesEveryGpuOfEveryNode) {
  const pb::Task task = next_round(test_run("benchmarks: [all_reduce]", 3, 8)).at(0);
  EXPECT_EQ(task.ranks(), 24);
  EXPECT_EQ(task.rank_details(9).gpu_uuid(), "GPU-n2-1");
}

// After the first step, in which n2 had a hardware fault.
pb::Run with_a_faulty_node(const std::string& second_step) {
  pb::Run run = test_run(
      fmt::format("{{skip_faulty: true, benchmarks: [memory_test, {}]}}", second_step), 3, 2);
  for (pb::Task& task : next_round(run)) {
    const bool faulty = task.nodes(0) == "n2";
    task.set_status(faulty ? pb::TASK_STATUS_FAILED : pb::TASK_STATUS_OK);
    task.mutable_rank_details(0)->set_status(task.status());
    task.mutable_rank_details(0)->set_hardware_fault(faulty);
    *run.add_tasks() = task;
  }
  return run;
}

TEST(Planner, ANodeFoundFaultyIsLeftOutOfLaterStepsOnRequest) {
  pb::Run run = with_a_faulty_node("all_reduce");
  const auto round = next_round(run);
  ASSERT_EQ(round.size(), 2);
  EXPECT_EQ(round[0].status(), pb::TASK_STATUS_SKIPPED);
  EXPECT_EQ(round[0].reason_code(), pb::REASON_CODE_FOUND_FAULTY);
  EXPECT_THAT(round[1].nodes(), ElementsAre("n1", "n3"));
  run.mutable_manifest()->mutable_job()->set_skip_faulty(false);
  EXPECT_EQ(next_round(run).at(0).nodes_size(), 3);
}

TEST(Planner, AFaultyNodeStaysOutOfAStepWhateverReleaseBeganIt) {
  pb::Run run = with_a_faulty_node("{name: all_reduce, placement: scaling}");
  auto round = next_round(run);
  round.at(0).set_reason("in other words");
  round.at(1).set_status(pb::TASK_STATUS_OK);
  run.mutable_tasks()->Add(round.begin(), round.end());
  EXPECT_THAT(next_round(run).at(0).nodes(), ElementsAre("n1", "n3"));
  run.mutable_tasks(3)->clear_reason_code();
  EXPECT_THAT(next_round(run).at(0).nodes(), ElementsAre("n1", "n3"));
}

TEST(Planner, LeavesNoTraceOfItsJudgingInTheRun) {
  pb::Run run = test_run("{skip_faulty: true, benchmarks: [gemm, all_reduce]}", 3, 2);
  for (pb::Task& task : next_round(run)) {
    task.set_status(pb::TASK_STATUS_OK);
    add_played_points(
        run.manifest(),
        [](pb::Task&, pb::Point& point) { (*point.mutable_metrics())["tflops"] = 790; }, task);
    *run.add_tasks() = task;
  }
  const std::string before = run.DebugString();
  EXPECT_EQ(next_round(run).at(0).step(), 2);
  EXPECT_EQ(run.DebugString(), before);
}

TEST(Planner, TheDefaultDeadlineCoversEveryCaseAndItsDuration) {
  const auto timeout_s = [](const std::string& durations) {
    const std::string job =
        fmt::format("benchmarks: [{{name: burn, params: {{duration: {}}}}}]", durations);
    return next_round(test_run(job, 1, 1)).at(0).controls().timeout_s();
  };
  EXPECT_DOUBLE_EQ(timeout_s("200s") - timeout_s("100s"), 125);
  EXPECT_DOUBLE_EQ(timeout_s("[100s, 300s]") - timeout_s("[100s, 200s]"), 125);
  EXPECT_GT(timeout_s("[100s, 200s]") - timeout_s("200s"), 125);
}

TEST(Planner, AHealthyFabricIsPlannedInFourRoundsOrFewer) {
  pb::Run run = test_run("benchmarks: [fabric_probe]", 9, 0);
  for (int node = 0; node < 9; ++node) {
    inventory_at(run, node).add_rails()->set_interface("eth0");
  }
  EXPECT_THAT(plan_whole_run(run).rounds(), AllOf(::testing::Ge(2), ::testing::Le(4)));
}

TEST(Planner, NodesRunTogetherUnlessTheyShareHardware) {
  pb::Run run = test_run("benchmarks: [gemm]", 3, 0);
  EXPECT_EQ(plan_whole_run(run).rounds(), 1);
  inventory_at(run, 1).set_host_id("n1");
  EXPECT_EQ(plan_whole_run(run).rounds(), 2);
}

TEST(Planner, ANodeShortOfGpusIsNamedAtOnce) {
  pb::Run run = test_run("gpus_per_node: 8\nbenchmarks: [all_reduce]", 3, 8);
  inventory_at(run, 1).mutable_gpus()->RemoveLast();
  const auto round = next_round(run);
  EXPECT_EQ(round.at(0).reason(), "it has 7 of 8 GPUs");
  EXPECT_THAT(round.at(1).nodes(), ElementsAre("n1", "n3"));
}

TEST(Planner, AnyClusterGivesDisjointRoundsThatAccountForEveryNode) {
  EXPECT_TRUE(rc::check([] {
    pb::Run run = test_run(
        built_in_suites().at(*rc::gen::element<std::string>("quick", "node", "scaling")), 0, 0);
    const int count = *rc::gen::inRange(1, 10);
    for (int i = 0; i < count; ++i) {
      // Nodes made from one name share its host and GPUs.
      pb::Node& node = *run.mutable_manifest()->add_nodes() =
          test_node(std::to_string(*rc::gen::inRange(0, 8)), *rc::gen::element(0, 1, 4));
      node.set_name(fmt::format("n{}", i));
      node.set_state(*rc::gen::inRange(0, 6) == 1 ? pb::NODE_STATE_OFFLINE : pb::NODE_STATE_READY);
    }
    const pb::Run planned = plan_whole_run(run);
    std::set<std::pair<std::uint32_t, std::string>> busy;
    std::set<std::string> mentioned;
    for (const pb::Task& task : planned.tasks()) {
      RC_ASSERT(task.has_reason() == (task.ranks() == 0));
      RC_ASSERT(task.has_reason_code() == task.has_reason());
      for (const std::string& node : task.nodes()) {
        RC_ASSERT(busy.emplace(task.round(), node).second);
        mentioned.insert(node);
      }
    }
    RC_ASSERT(std::ssize(mentioned) == count);
  }));
}

}  // namespace
}  // namespace fabricbench
