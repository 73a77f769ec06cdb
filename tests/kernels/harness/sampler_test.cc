#include "kernels/harness/sampler.h"

#include <gtest/gtest.h>

#include <chrono>

#include "kernels/backends/cpu/cpu_device.h"
#include "tests/support/manual_time.h"

namespace fabricbench {
namespace {

class LoneContext final : public Context {
 public:
  LoneContext(double budget_s, double precision_percent) {
    controls().set_budget_s(budget_s);
    controls().set_precision_percent(precision_percent);
  }

  pb::Controls& controls() { return *launch_.mutable_task()->mutable_controls(); }
  std::vector<std::string> gather(const std::string& blob) override { return {blob}; }
  void wait_for_round() override {}
  ManualTime& time() override { return time_; }

  // Each call moves the time on by that much.
  Workload lasting(int milliseconds) {
    return {.device = device_.get(),
            .run = [this, milliseconds] { time_.advance(std::chrono::milliseconds(milliseconds)); },
            .check = [] { return Mismatches{}; }};
  }

  const pb::Launch& launch() const override { return launch_; }
  Device& device(size_t /*index*/) override { return *device_; }
  Communicator* communicator() override { return nullptr; }
  bool any_rank(bool condition) override { return condition; }
  void report(pb::Point /*point*/) override {}
  void report_empty(const std::string& /*reason*/) override {}

 private:
  pb::Launch launch_;
  ManualTime time_;
  std::unique_ptr<Device> device_ = make_cpu_device(0, 1, time_);
};

TEST(Sampler, StopsOnceTheMedianIsKnown) {
  LoneContext context(600, 50);
  EXPECT_EQ(measure(context, context.lasting(3)).stopped_by, pb::STOP_REASON_CONVERGED);
}

TEST(Sampler, ANoisyCallIsSampledUntilTheBudgetIsSpent) {
  LoneContext context(60, 0.5);
  Workload workload = context.lasting(0);
  int calls = 0;
  workload.run = [&] {
    context.time().advance(std::chrono::milliseconds(++calls % 2 == 0 ? 50 : 150));
  };
  const Measurement measurement = measure(context, workload);
  EXPECT_EQ(measurement.stopped_by, pb::STOP_REASON_BUDGET);
  EXPECT_NEAR(measurement.elapsed_s, 60, 0.15);
}

TEST(Sampler, RestsAreSpentBetweenSamplesAndAreNotTimed) {
  LoneContext context(1, 1);
  context.controls().set_iterations(5);
  Workload workload = context.lasting(10);
  workload.rest = true;
  const Measurement measurement = measure(context, workload);
  EXPECT_NEAR(median_time_us(to_point(context, measurement)), 10'000, 0.01);
  EXPECT_NEAR(measurement.elapsed_s, (5 * 0.01) + (4 * 0.04), 1e-6);
}

TEST(Sampler, ASlowCallGetsThreeSamplesAndNoMore) {
  LoneContext context(0.005, 0);
  const Measurement measurement = measure(context, context.lasting(20));
  EXPECT_EQ(measurement.stopped_by, pb::STOP_REASON_BUDGET);
  EXPECT_EQ(measurement.samples_us.size(), 3);
  EXPECT_EQ(measurement.checks, 2);
}

TEST(Sampler, IterationsOverrideTheBudgetAndEachCanBeChecked) {
  LoneContext context(0.001, 50);
  context.controls().set_iterations(20);
  Workload workload = context.lasting(3);
  workload.check_every_sample = true;
  const Measurement measurement = measure(context, workload);
  EXPECT_EQ(measurement.samples_us.size(), 20);
  EXPECT_EQ(measurement.checks, 21);
}

TEST(Sampler, WhatWasNotMeasuredIsAbsent) {
  const pb::Point point = to_point(LoneContext(1, 1), {.samples_us = {5}});
  EXPECT_FALSE(point.has_wrong());
  EXPECT_EQ(point.metrics().count("spread_percent"), 0);
}

TEST(Sampler, StatisticsUseAllSamplesAndCountsPassTwoToThe31) {
  Measurement measurement{.samples_us = std::vector<double>(50'001, 1)};
  measurement.samples_us[1] = 9;
  measurement.record_check({.count = 5'000'000'000});
  const pb::Point point = to_point(LoneContext(1, 1), measurement);
  EXPECT_EQ(point.samples_us_size(), 10'000);
  EXPECT_EQ(point.metrics().at("time_max_us"), 9);
  EXPECT_EQ(point.wrong(), 5'000'000'000);
}

}  // namespace
}  // namespace fabricbench
