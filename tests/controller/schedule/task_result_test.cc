#include "controller/schedule/task_result.h"

#include "tests/support/runs.h"

namespace fabricbench {
namespace {

// A two-node, two-size all-reduce whose reports are in order until `damage` has had n2's.
pb::Task completed(const std::function<void(pb::RankReport&)>& damage) {
  const pb::Run run =
      plan_whole_run(test_run("benchmarks: [{name: all_reduce, params: {size: [1K, 2K]}}]", 2, 0));
  pb::Task task = run.tasks(0);
  std::map<std::string, pb::NodeReport> reports;
  for (const pb::Rank& rank : task.rank_details()) {
    pb::RankReport& report = *reports[rank.node()].add_ranks();
    (*report.mutable_rank() = rank).set_status(pb::TASK_STATUS_OK);
    for (const std::uint32_t index : {0, 1}) {
      pb::Point& point = *report.add_points();
      point.set_case_index(index);
      point.set_wrong(0);
      point.add_rank_times_us(rank.rank() == 0 ? 10 : 30);
    }
  }
  damage(*reports["n2"].mutable_ranks(0));
  complete_task({.spec = task_spec(run.manifest(), task),
                 .benchmark = *find_benchmark(run.manifest().catalog(), "all_reduce"),
                 .optional = false,
                 .reports = reports},
                task);
  return task;
}

TEST(TaskResult, MergesTheRanksShares) {
  const pb::Task task = completed([](pb::RankReport&) {});
  EXPECT_EQ(task.status(), pb::TASK_STATUS_OK);
  EXPECT_THAT(task.points(1).rank_times_us(), ElementsAre(10, 30));
  EXPECT_EQ(task.points(1).metrics().at("mean_rank_time_us"), 20);
}

TEST(TaskResult, ACaseThatOneRankLeftOutIsNoResult) {
  const pb::Task task =
      completed([](pb::RankReport& report) { report.mutable_points()->RemoveLast(); });
  EXPECT_EQ(task.status(), pb::TASK_STATUS_FAILED);
  EXPECT_THAT(task.reason(), HasSubstr("rank 1 (n2/host) gave no result for"));
  EXPECT_EQ(task.reason_code(), pb::REASON_CODE_BENCHMARK_ERROR);
  EXPECT_EQ(task.points_size(), 1);
}

TEST(TaskResult, AShareThatWasNotCheckedIsNoPass) {
  EXPECT_EQ(
      completed([](pb::RankReport& report) { report.mutable_points(0)->clear_wrong(); }).status(),
      pb::TASK_STATUS_FAILED);
}

TEST(TaskResult, WrongDataDecidesWhateverElseWentWrong) {
  const pb::Task task = completed([](pb::RankReport& report) {
    report.mutable_points(0)->set_wrong(1);
    report.mutable_points(0)->add_wrong_data()->set_rank(1);
    report.mutable_rank()->set_status(pb::TASK_STATUS_TIMEOUT);
  });
  EXPECT_EQ(task.status(), pb::TASK_STATUS_FAILED);
  EXPECT_EQ(task.reason_code(), pb::REASON_CODE_WRONG_DATA);
}

TEST(TaskResult, ANodeCannotReportForAnothersRank) {
  EXPECT_THAT(
      completed([](pb::RankReport& report) { report.mutable_rank()->set_rank(0); }).reason(),
      HasSubstr("rank 1 (n2/host): its agent's report left it out"));
}

}  // namespace
}  // namespace fabricbench
