#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <stop_token>

#include "common/clock/clock.h"
#include "common/names.h"
#include "proto/agent_stream.pb.h"

namespace fabricbench {

// Messages on their way to the controller, so that no task waits for the network. What is sent
// while it is closed is dropped.
class Outbox {
 public:
  void open_with(pb::FromAgent first) {
    const std::scoped_lock lock(mutex_);
    open_ = true;
    messages_.push_back(std::move(first));
  }

  void close() {
    const std::scoped_lock lock(mutex_);
    open_ = false;
    messages_.clear();
  }

  void send(pb::FromAgent message) {
    const std::scoped_lock lock(mutex_);
    if (open_) {
      messages_.push_back(std::move(message));
      sent_.notify_one();
    }
  }

  // Nothing if `until` comes first, or a stop.
  std::optional<pb::FromAgent> take(const std::stop_token& stop, Clock::time_point until) {
    std::unique_lock lock(mutex_);
    if (!sent_.wait_until(lock, stop, until, [&] { return !messages_.empty(); })) {
      return std::nullopt;
    }
    pb::FromAgent message = std::move(messages_.front());
    messages_.pop_front();
    return message;
  }

 private:
  std::mutex mutex_;
  std::condition_variable_any sent_;
  std::deque<pb::FromAgent> messages_;
  bool open_ = false;
};

}  // namespace fabricbench
