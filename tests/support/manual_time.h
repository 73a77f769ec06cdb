#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <set>
#include <thread>

#include "common/clock/time_source.h"

namespace fabricbench {

// Time that passes only when the test says so. A sleep on the thread that made it moves the time on
// and returns at once. A sleep on any other thread lasts until the test has moved the time past it.
class ManualTime final : public TimeSource {
 public:
  // 2026-01-01 00:00:00 UTC.
  static constexpr std::int64_t kDefaultStartUnixMs = 1'767'225'600'000;

  explicit ManualTime(std::int64_t start_unix_ms = kDefaultStartUnixMs)
      : start_unix_ms_(start_unix_ms) {}

  Clock::time_point now() const override {
    const std::scoped_lock lock(mutex_);
    return now_;
  }

  std::int64_t unix_ms() const override {
    return start_unix_ms_ +
           std::chrono::duration_cast<std::chrono::milliseconds>(now() - kStart).count();
  }

  void advance(Clock::duration duration) {
    const std::scoped_lock lock(mutex_);
    now_ += duration;
    changed_.notify_all();
  }

  // Waits until `count` other threads are in sleeps that are not over. After advance(), that shows
  // that they have done what they woke up for. False if they are not within 30 s of real time.
  bool wait_for_sleepers(std::ptrdiff_t count = 1) {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, std::chrono::seconds(30), [&] {
      return std::distance(wake_times_.upper_bound(now_), wake_times_.end()) >= count;
    });
  }

 private:
  // Well after the epoch, as on a real machine, so that a default time_point lies in the past.
  static constexpr Clock::time_point kStart{std::chrono::hours(24 * 365)};

  void sleep(Clock::duration duration, const std::stop_token& stop) override {
    if (std::this_thread::get_id() == test_thread_) {
      if (!stop.stop_requested()) {
        advance(std::max(duration, Clock::duration::zero()));
      }
      return;
    }
    std::unique_lock lock(mutex_);
    const auto wake_time = wake_times_.insert(now_ + duration);
    changed_.notify_all();
    changed_.wait(lock, stop, [&] { return now_ >= *wake_time; });
    wake_times_.erase(wake_time);
  }

  std::int64_t start_unix_ms_;
  std::thread::id test_thread_ = std::this_thread::get_id();
  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  Clock::time_point now_ = kStart;
  std::multiset<Clock::time_point> wake_times_;
};

}  // namespace fabricbench
