#include "common/clock/time_source.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "tests/support/manual_time.h"

namespace fabricbench {
namespace {

TEST(Sleep, EndsWhenAskedToStop) {
  EXPECT_TRUE(sleep_for(std::chrono::microseconds(1)));
  bool slept_to_the_end = true;
  {
    const std::jthread sleeper([&](const std::stop_token& stop) {
      slept_to_the_end = real_time().sleep_for(std::chrono::hours(1), stop);
    });
  }
  EXPECT_FALSE(slept_to_the_end);
}

TEST(ManualTime, WakesOtherThreadsOnlyWhenTheirTimeHasCome) {
  ManualTime time;
  std::atomic<int> turns = 0;
  const std::jthread looper([&](const std::stop_token& stop) {
    while (time.sleep_for(std::chrono::minutes(10), stop)) {
      ++turns;
    }
  });
  ASSERT_TRUE(time.wait_for_sleepers());
  time.advance(std::chrono::minutes(9));
  ASSERT_TRUE(time.wait_for_sleepers());
  EXPECT_EQ(turns, 0);
  time.sleep_for(std::chrono::minutes(1));
  ASSERT_TRUE(time.wait_for_sleepers());
  EXPECT_EQ(turns, 1);
  EXPECT_EQ(time.unix_ms() - ManualTime::kDefaultStartUnixMs, 600'000);
}

}  // namespace
}  // namespace fabricbench
