#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

#include "common/clock/clock.h"

namespace fabricbench {

// Calls `send` once for each packet, at no more than that rate, until the time is up or it returns
// false. It never catches up after a delay, since a burst could overflow a healthy switch.
inline void pace_packets(double packets_per_s, double duration_s,
                         const std::function<bool()>& send) {
  constexpr double kLargestBurst = 32;
  constexpr auto kPause = std::chrono::microseconds(500);
  const auto start = Clock::now();
  double allowed = 1;
  double previous_s = 0;
  while (previous_s < duration_s) {
    while (allowed >= 1) {
      if (!send()) {
        return;
      }
      allowed -= 1;
    }
    sleep_for(kPause);
    const double now_s = seconds_since(start);
    allowed = std::min(kLargestBurst, allowed + ((now_s - previous_s) * packets_per_s));
    previous_s = now_s;
  }
}

}  // namespace fabricbench
