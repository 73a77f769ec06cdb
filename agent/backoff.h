#pragma once

#include <algorithm>
#include <random>

namespace fabricbench {

// Waits between tries to connect. The jitter keeps a cluster's agents from all coming back at once.
class Backoff {
 public:
  static constexpr double kFirstS = 0.1;
  static constexpr double kLongestS = 5;

  double next_wait_s(bool was_connected) {
    limit_s_ = was_connected ? kFirstS : std::min(2 * limit_s_, kLongestS);
    return std::uniform_real_distribution(limit_s_ / 2, limit_s_)(random_);
  }

 private:
  double limit_s_ = kFirstS;
  std::minstd_rand random_{std::random_device{}()};
};

}  // namespace fabricbench
