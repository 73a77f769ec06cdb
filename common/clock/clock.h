#pragma once

#include <chrono>
#include <cstdint>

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

}  // namespace fabricbench
