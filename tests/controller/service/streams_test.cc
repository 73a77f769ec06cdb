#include "controller/service/streams.h"

#include <gtest/gtest.h>

#include <atomic>
#include <latch>

namespace fabricbench {
namespace {

TEST(StreamThreads, WorkBeyondTheLimitWaitsItsTurn) {
  std::latch both_started(2);
  std::latch released(1);
  std::atomic<int> finished = 0;
  {
    StreamThreads threads(2);
    for (int i = 0; i < 2; ++i) {
      threads.post([&] {
        both_started.count_down();
        released.wait();
      });
    }
    for (int i = 0; i < 10; ++i) {
      threads.post([&] { ++finished; });
    }
    both_started.wait();
    EXPECT_EQ(finished, 0);
    released.count_down();
  }
  EXPECT_EQ(finished, 10);
}

}  // namespace
}  // namespace fabricbench
