#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>

namespace fabricbench {

// One thread that runs events in order, so that the state they touch needs no lock.
class EventLoop {
 public:
  // `tick` runs several times a second, and `settle` after each tick and each batch of events.
  // Neither they nor a posted event may throw.
  EventLoop(std::function<void()> tick, std::function<void()> settle);

  void post(std::function<void()> event);

  // Runs `event` on the loop and waits; its result or exception comes back to the caller.
  template <typename Event>
  auto call(Event event) {
    auto task = std::make_shared<std::packaged_task<decltype(event())()>>(std::move(event));
    auto result = task->get_future();
    post([task] { (*task)(); });
    return result.get();
  }

 private:
  void run(const std::stop_token& stop);

  std::function<void()> tick_;
  std::function<void()> settle_;
  std::mutex mutex_;
  std::condition_variable_any posted_;
  std::deque<std::function<void()>> events_;
  std::jthread thread_;
};

}  // namespace fabricbench
