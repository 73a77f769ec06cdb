#pragma once

#include <functional>
#include <string>

#include "common/clock/time_source.h"

namespace fabricbench {

// Paces the writes to a store that cannot be written, as on a full disk, and logs each cause once.
class WriteRetries {
 public:
  explicit WriteRetries(const TimeSource& time) : time_(time) {}

  // False if `write` throws an Error. The caller keeps what it had to write.
  bool try_to(const std::function<void()>& write);
  // A write has just failed, and it is too early for the next.
  bool is_pausing() const { return time_.now() < next_try_at_; }
  // Why the latest write failed.
  const std::string& problem() const { return problem_; }
  // Everything that was waiting has been written.
  void note_caught_up();

 private:
  const TimeSource& time_;
  std::string problem_;
  Clock::time_point next_try_at_ = Clock::time_point::min();
};

}  // namespace fabricbench
