// What each worker program says of its own backend.
#pragma once

#include <map>
#include <stop_token>
#include <string>

#include "agent/options.h"

namespace fabricbench {

// Starting a CUDA worker wakes every GPU, which takes seconds, so good answers are kept.
class WorkerProbes {
 public:
  // Adds the worker's answer to the inventory, or else its problem. The worker is asked unless it
  // has answered before while `hardware`, any text that stands for what it describes, was the same.
  void add_backend(const AgentOptions& options, pb::Backend backend, const std::string& hardware,
                   const std::stop_token& stop, pb::Inventory& inventory);

 private:
  struct Answer {
    std::string hardware;
    pb::Inventory inventory;
  };

  std::map<pb::Backend, Answer> answers_;
};

}  // namespace fabricbench
