#pragma once

#include <atomic>
#include <string>
#include <thread>

#include "common/files.h"

namespace fabricbench {

// Carries TCP connections from a new port on loopback to another, and can be made to stop.
class Relay {
 public:
  // `target` is 127.0.0.1:PORT.
  explicit Relay(const std::string& target);

  std::string address() const { return "127.0.0.1:" + std::to_string(port_); }
  // Nothing passes, and neither side is told.
  void partition() { partitioned_ = true; }
  // `reset` breaks the open connections, as a firewall that has lost its state does.
  void heal(bool reset) {
    reset_ = reset;
    partitioned_ = false;
  }

 private:
  void carry(const std::stop_token& stop, int target_port);

  FileDescriptor listener_;
  int port_ = 0;
  std::atomic<bool> partitioned_ = false;
  std::atomic<bool> reset_ = false;
  std::jthread thread_;
};

}  // namespace fabricbench
