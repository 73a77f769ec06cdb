// What crosses a task's NICs, and how much of that its workers' sockets account for.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/disturbances/worker_sockets.h"
#include "common/files.h"
#include "common/names.h"

namespace fabricbench {

// Over a stretch of a task, in both directions and without the packets' headers.
struct Traffic {
  double bytes = 0;
  // What the workers' TCP connections carried.
  double socket_bytes = 0;
  // The workers had connections at its end, and had closed none since its start.
  bool sockets_are_complete = false;
  // An RDMA port sent or received some packets twice.
  bool retransmitted = false;
};

class TrafficMeter {
 public:
  TrafficMeter(fs::path host_root, std::vector<pb::Nic> nics);

  const std::vector<pb::Nic>& nics() const { return nics_; }
  // The traffic since the last call, or since construction. Nothing if no counter can be read.
  std::optional<Traffic> take(const std::vector<pid_t>& workers);

 private:
  struct Totals {
    double bytes = 0;
    double retransmissions = 0;
    int nics_read = 0;
  };

  Totals read_totals() const;

  fs::path host_root_;
  std::vector<pb::Nic> nics_;
  Totals last_;
  SocketBytes last_sockets_;
};

// The one rail that a probe is pinned to, or else all of the node's rails; each with every port.
std::vector<pb::Nic> nics_of_task(const pb::Inventory& inventory, const std::string& pinned);

}  // namespace fabricbench
