#include "controller/schedule/derived_metrics.h"

#include "tests/support/measured_runs.h"

namespace fabricbench {
namespace {

TEST(DerivedMetrics, TheLargestBatchIsTheLastToMeetEveryObjectiveWithRightOutput) {
  pb::Run run = measured_run(1, 2);
  pb::Task& task = add_measured_task(run, "inference_step", 1);
  const auto add = [&](const char* gpu, int batch, double per_token_us, double first_token_us) {
    return &add_measured_point(task,
                               {{"batch", integer_value(batch)},
                                {"objective_s", number_value(0.05)},
                                {"first_token_objective_s", number_value(1)}},
                               {{"per_token_us", per_token_us}, {"first_token_us", first_token_us}},
                               gpu);
  };
  add("gpu0", 1, 10'000, 1e5);
  const pb::Point* largest = add("gpu0", 2, 20'000, 2e5);
  add("gpu0", 4, 30'000, 4e5)->set_wrong(1);
  add("gpu0", 8, 40'000, 2e6);
  add("gpu0", 16, 60'000, 9e5);
  const pb::Point* too_slow = add("gpu1", 1, 60'000, 1e5);

  mark_largest(benchmark_of(run, task), task);
  for (const pb::Point& point : task.points()) {
    EXPECT_EQ(point.metrics().contains("largest_batch_count"), &point == largest);
    EXPECT_EQ(point.remarks().empty(), &point != too_slow);
  }
  EXPECT_EQ(largest->metrics().at("largest_batch_count"), 2);
}

}  // namespace
}  // namespace fabricbench
