#include "kernels/transports/flows/rate_meter.h"

#include <gtest/gtest.h>

#include <functional>

namespace fabricbench {
namespace {

// Of a stream of 1 s, whose progress is read every millisecond.
std::vector<RateSample> samples_of(const std::function<StreamProgress(double)>& progress_at) {
  RateMeter meter(1);
  for (int ms = 1; ms < 1000; ++ms) {
    meter.observe(progress_at(ms / 1e3));
  }
  return meter.finish(progress_at(1));
}

TEST(RateMeter, ABurstAtTheStartAndLargeAcknowledgementsChangeNothing) {
  const auto samples = samples_of([](double time_s) {
    const auto acknowledgements = static_cast<int>((time_s + 1e-9) / 0.02);
    return StreamProgress{.bytes = 5e8 + (2e7 * acknowledgements), .elapsed_s = time_s};
  });
  EXPECT_NEAR(median_gb_per_s(samples), 1, 1e-6);
  EXPECT_NEAR(mean_gb_per_s(samples), 1, 1e-6);
}

TEST(RateMeter, AStallLowersTheMeanAndAPauseDoesNot) {
  const auto stalled = samples_of([](double time_s) {
    return StreamProgress{.bytes = 1e9 * std::min(time_s, 0.65), .elapsed_s = time_s};
  });
  EXPECT_NEAR(mean_gb_per_s(stalled), 0.5, 0.01);
  const auto paused = samples_of([](double time_s) {
    return StreamProgress{.bytes = 5e8 * time_s, .elapsed_s = time_s, .paused_s = time_s / 2};
  });
  EXPECT_NEAR(mean_gb_per_s(paused), 1, 1e-6);
}

TEST(RateMeter, NothingDeliveredGivesNoSamples) {
  EXPECT_TRUE(
      samples_of([](double time_s) { return StreamProgress{.elapsed_s = time_s}; }).empty());
}

}  // namespace
}  // namespace fabricbench
