#pragma once

#include <chrono>
#include <cstdint>
#include <stop_token>

#include "common/clock/clock.h"

namespace fabricbench {

// Time, for code whose decisions depend on it. Such code is handed one of these, so that a test can
// give it a ManualTime and need not wait. Safe to share between threads.
class TimeSource {
 public:
  TimeSource() = default;
  TimeSource(const TimeSource&) = delete;
  TimeSource& operator=(const TimeSource&) = delete;
  virtual ~TimeSource() = default;

  virtual Clock::time_point now() const = 0;
  virtual std::int64_t unix_ms() const = 0;
  // Wakes at once when asked to stop. False if a stop has been requested.
  bool sleep_for(Clock::duration duration, const std::stop_token& stop = {}) {
    sleep(duration, stop);
    return !stop.stop_requested();
  }

  double seconds_since(Clock::time_point start) const {
    return std::chrono::duration<double>(now() - start).count();
  }

 private:
  virtual void sleep(Clock::duration duration, const std::stop_token& stop) = 0;
};

// The machine's own clocks.
TimeSource& real_time();

}  // namespace fabricbench
