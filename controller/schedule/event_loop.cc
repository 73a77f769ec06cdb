#include "controller/schedule/event_loop.h"

#include "common/clock/clock.h"

#include <utility>

namespace fabricbench {

EventLoop::EventLoop(std::function<void()> tick, std::function<void()> settle)
    : tick_(std::move(tick)),
      settle_(std::move(settle)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void EventLoop::post(std::function<void()> event) {
  const std::scoped_lock lock(mutex_);
  events_.push_back(std::move(event));
  posted_.notify_one();
}

void EventLoop::run(const std::stop_token& stop) {
  constexpr auto kTickInterval = std::chrono::milliseconds(200);
  auto next_tick = Clock::now();
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    posted_.wait_until(lock, stop, next_tick, [&] { return !events_.empty(); });
    const auto batch = std::exchange(events_, {});
    lock.unlock();
    for (const auto& event : batch) {
      event();
    }
    if (Clock::now() >= next_tick) {
      tick_();
      next_tick = Clock::now() + kTickInterval;
    }
    settle_();
  }
}

}  // namespace fabricbench
