#pragma once

#include <memory>

#include "common/endpoint.h"

namespace fabricbench {

// Agents n1 to nN in this process, each with a real connection of its own and a real agent's
// back-off. They go through a task's rendezvous and gates, and report at once.
class SyntheticFleet {
 public:
  SyntheticFleet(const Endpoint& controller, int agents, int rails);
  SyntheticFleet(const SyntheticFleet&) = delete;
  SyntheticFleet& operator=(const SyntheticFleet&) = delete;
  ~SyntheticFleet();

  // How often the controller has welcomed one of them.
  int welcomes() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace fabricbench
