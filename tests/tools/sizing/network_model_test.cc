#include <cmath>

#include "tests/support/measured_runs.h"
#include "tools/sizing/interconnect.h"
#include "tools/sizing/network_forecast.h"

namespace fabricbench::sizing {
namespace {

// 10 us a step and 1 GB/s.
double ring_us(double nodes, double bytes) {
  return 2 * (nodes - 1) * (10 + (bytes / nodes / 1e3));
}

pb::Run scaling_run(const std::function<double(double, double)>& time_us,
                    const std::string& benchmark = "all_reduce") {
  pb::Run run = measured_run(8, 0);
  for (const int nodes : {2, 4, 8}) {
    add_measured_sweep(run, benchmark, nodes, [&](double bytes) { return time_us(nodes, bytes); });
  }
  return run;
}

// Four layers, each with 16 MiB of gradients, and a backward pass of two thirds of the computing.
void add_train_step(pb::Run& run, int nodes, const std::string& scaling, double compute_us,
                    double time_us) {
  add_measured_point(add_measured_task(run, "train_step", nodes),
                     {{"layers", integer_value(4)},
                      {"tensor_parallel", integer_value(1)},
                      {"bucket_bytes", integer_value(1 << 24)},
                      {"scaling", text_value(scaling)}},
                     {{"time_us", time_us},
                      {"compute_time_us", compute_us},
                      {"backward_time_us", compute_us * 2 / 3},
                      {"gradient_bytes", 1 << 26},
                      {"tokens_per_s", 1e9 / time_us}});
}

TEST(NetworkModel, RecoversLatencyBandwidthAndPatternFromTwoAndFourNodes) {
  const std::map<std::string, std::function<double(double, double)>> laws = {
      {"ring", ring_us},
      {"halving", [](double n, double b) { return (20 * std::log2(n)) + (b * (n - 1) / n / 500); }},
      {"doubling", [](double n, double b) { return std::log2(n) * (10 + (b / 1e3)); }}};
  for (const auto& [pattern, law] : laws) {
    const auto forecast = forecast_network({scaling_run(law)}, {.fit_nodes = {2, 4}});
    EXPECT_NEAR(forecast.fits(0).latency_us(), 10, 0.1) << pattern;
    EXPECT_NEAR(forecast.fits(0).bandwidth_gb_per_s(), 1, 0.01);
    ASSERT_EQ(forecast.collectives_size(), 7);
    for (const pb::CollectiveForecast& row : forecast.collectives()) {
      EXPECT_EQ(row.pattern(), pattern);
      EXPECT_TRUE(row.held_out());
      EXPECT_NEAR(row.time_us() / law(8, static_cast<double>(row.size_bytes())), 1, 0.01);
    }
  }
}

TEST(NetworkModel, HeldOutMeasurementsDoNotReachThePrediction) {
  const pb::Run run =
      scaling_run([](double n, double b) { return ring_us(n, b) * (n == 8 ? 2 : 1); });
  for (const auto forecast = forecast_network({run}, {.fit_nodes = {2, 4}});
       const pb::CollectiveForecast& row : forecast.collectives()) {
    EXPECT_NEAR(row.error_percent(), -50, 1);
  }
  EXPECT_THAT(refusal([&] { forecast_network({run}, {.fit_nodes = {3}}); }),
              HasSubstr("there are some on 2, 4, 8"));
  EXPECT_THAT(refusal([] { forecast_network({measured_run(1, 0)}, {}); }),
              HasSubstr("no collective on two or more nodes"));
}

TEST(NetworkModel, OneSizeGivesNoLatency) {
  pb::Run run = scaling_run(ring_us);
  for (pb::Task& task : *run.mutable_tasks()) {
    task.mutable_points()->DeleteSubrange(0, task.points_size() - 1);
  }
  const auto forecast = forecast_network({run}, {.fit_nodes = {2, 4}});
  EXPECT_FALSE(forecast.fits(0).has_latency_us());
  EXPECT_NEAR(forecast.collectives(0).error_percent(), 0, 0.1);
}

TEST(NetworkModel, OversubscriptionSlowsAnExchangeButHardlyARing) {
  const auto slowdown = [](const std::string& benchmark, bool rails, std::uint32_t nodes) {
    const pb::Run run = scaling_run(ring_us, benchmark);
    NetworkQuestion question{
        .nodes = {nodes},
        .fabric = {.nics_per_node = 4, .rail_optimised = rails, .leaf_ports = 32}};
    const double flat_us = forecast_network({run}, question).collectives().rbegin()->time_us();
    question.fabric.oversubscription = 4;
    return forecast_network({run}, question).collectives().rbegin()->time_us() / flat_us;
  };
  EXPECT_NEAR(slowdown("alltoall", false, 32), 4.0 * 24 / 31, 0.01);
  EXPECT_EQ(slowdown("alltoall", true, 32), 1);
  EXPECT_NEAR(slowdown("alltoall", true, 64), 4.0 * 32 / 63, 0.02);
  EXPECT_EQ(slowdown("all_reduce", false, 64), 1);
  EXPECT_EQ((FabricShape{.nics_per_node = 8, .oversubscription = 4}.ring_slowdown(64, 4)), 4);
}

TEST(NetworkModel, AStepsBucketsOverlapItsBackwardPass) {
  const auto bucket_us = [](double nodes) { return ring_us(nodes, 1 << 24); };
  // Where the network keeps up only the last bucket shows; where not, all but the first layer's
  // computing is hidden.
  const auto quick_us = [&](double nodes) { return 3e5 + bucket_us(nodes); };
  const auto bound_us = [&](double nodes) { return (6e4 / nodes) + (4 * bucket_us(nodes)); };
  pb::Run steps = measured_run(8, 0);
  for (const int nodes : {2, 4, 8}) {
    add_train_step(steps, nodes, "weak", 3e5, quick_us(nodes));
    add_train_step(steps, nodes, "strong", 1.2e5 / nodes, bound_us(nodes));
  }
  const auto forecast = forecast_network({scaling_run(ring_us), steps}, {.fit_nodes = {2, 4}});
  ASSERT_EQ(forecast.train_steps_size(), 2);
  EXPECT_NEAR(forecast.train_steps(0).time_us() / bound_us(8), 1, 1e-3);
  EXPECT_NEAR(forecast.train_steps(1).time_us() / quick_us(8), 1, 1e-3);
  EXPECT_NEAR(forecast.train_steps(1).model_error_percent(), 0, 0.1);
  EXPECT_NEAR(forecast.train_steps(1).tokens_per_s(), 2e9 / quick_us(8), 10);
}

TEST(NetworkModel, AgentsOnOneHostTakeTurnsToCompute) {
  pb::Run run = scaling_run(ring_us);
  add_train_step(run, 4, "weak", 3e5, 4e5);
  run.mutable_tasks()->rbegin()->set_shared_host(true);
  inventory_at(run, 0).mutable_cpu()->set_cores(2);
  EXPECT_EQ(forecast_network({run}, {.nodes = {8}}).train_steps(0).compute_time_us(), 6e5);
}

}  // namespace
}  // namespace fabricbench::sizing
