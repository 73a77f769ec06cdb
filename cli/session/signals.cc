#include "cli/session/signals.h"

#include <csignal>
#include <mutex>
#include <utility>

namespace fabricbench {
namespace {

struct InterruptSlot {
  std::mutex mutex;
  // Starts the handler; empty when there is none, or it has been started.
  std::function<void()> start;
};

// Never destroyed, since the waiting thread outlives main().
InterruptSlot& interrupt_slot() {
  static auto& slot = *new InterruptSlot;
  return slot;
}

void take_signals(sigset_t signals) {
  for (int number = 0; ::sigwait(&signals, &number) == 0;) {
    const std::scoped_lock lock(interrupt_slot().mutex);
    if (const auto start = std::exchange(interrupt_slot().start, nullptr)) {
      start();
      continue;
    }
    // Ends the process as the signal itself would have.
    static_cast<void>(std::signal(number, SIG_DFL));
    ::pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
    static_cast<void>(std::raise(number));
  }
}

}  // namespace

void set_up_signals() {
  // An ignored SIGCHLD is inherited, and would take our workers' exit statuses away.
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  // A file that may not grow is then an error, as a full disk is.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  // Left alone under nohup.
  if (struct sigaction hangup = {};
      ::sigaction(SIGHUP, nullptr, &hangup) == 0 && hangup.sa_handler != SIG_IGN) {
    sigaddset(&signals, SIGHUP);
  }
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread(take_signals, signals).detach();
}

OnInterrupt::OnInterrupt(std::function<void()> handler) {
  const std::scoped_lock lock(interrupt_slot().mutex);
  interrupt_slot().start = [this, handler = std::move(handler)] {
    handling_ = std::jthread(handler);
  };
}

OnInterrupt::~OnInterrupt() {
  const std::scoped_lock lock(interrupt_slot().mutex);
  interrupt_slot().start = nullptr;
}

}  // namespace fabricbench
