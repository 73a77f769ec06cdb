// What each worker program says of its own backend.
#pragma once

#include <map>
#include <stop_token>
#include <string>

#include "agent/config/options.h"

namespace fabricbench {

struct ProbeLimit {
  // Without persistence mode, the driver takes several seconds to wake each GPU.
  double timeout_s = 90;
  std::stop_token stop;
};

// Starting a CUDA worker wakes every GPU, which takes seconds, so good answers are kept.
class WorkerProbes {
 public:
  // Adds the worker's answer to the inventory, or else its problem. The worker is asked unless it
  // has answered before while `hardware`, any text that stands for what it describes, was the same.
  void add_backend(const AgentOptions& options, pb::Backend backend, const std::string& hardware,
                   const ProbeLimit& limit, pb::Inventory& inventory);

 private:
  struct Answer {
    std::string hardware;
    pb::Inventory inventory;
  };

  std::map<pb::Backend, Answer> answers_;
};

}  // namespace fabricbench
