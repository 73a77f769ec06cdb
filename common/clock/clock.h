#pragma once

#include <chrono>
#include <cstdint>
#include <stop_token>

namespace fabricbench {

// Deadlines and durations use this clock; wall time is only ever a label.
using Clock = std::chrono::steady_clock;

inline Clock::duration from_seconds(double seconds) {
  return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

std::int64_t now_unix_ms();

// Sleeps in real time, and wakes at once when asked to stop. False if a stop has been requested.
bool sleep_for(Clock::duration duration, const std::stop_token& stop = {});

}  // namespace fabricbench
