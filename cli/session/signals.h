#pragma once

#include <functional>
#include <thread>

namespace fabricbench {

// Call first in main(). A signal stays blocked in every thread, and is taken by one that waits.
void set_up_signals();

// While this exists, the first SIGINT, SIGTERM or SIGHUP calls `handler`, on another thread. Any
// other ends the process.
class OnInterrupt {
 public:
  explicit OnInterrupt(std::function<void()> handler);
  OnInterrupt(const OnInterrupt&) = delete;
  OnInterrupt& operator=(const OnInterrupt&) = delete;
  // Waits for the handler, if it is running.
  ~OnInterrupt();

 private:
  std::jthread handling_;
};

}  // namespace fabricbench
