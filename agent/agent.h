#pragma once

#include <memory>
#include <optional>
#include <stop_token>

#include "agent/config/options.h"
#include "proto/agent_stream.pb.h"

namespace fabricbench {

// Serves one node: dials the controller, and dials again whenever the connection is lost.
class Agent {
 public:
  // Checks the options and takes the inventory. Throws bad_input.
  explicit Agent(AgentOptions options);
  Agent(const Agent&) = delete;
  Agent& operator=(const Agent&) = delete;
  ~Agent();

  // Not while it runs, since each run takes the inventory again.
  const pb::Inventory& inventory() const;
  // Returns when asked to stop, with no worker left. Throws if the controller rejects the node.
  // A one-shot agent also returns when its controller dismisses it, and gives the dismissal. It
  // throws unavailable if that controller never comes, or goes away without a word.
  std::optional<pb::Dismissal> run(const std::stop_token& stop);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace fabricbench
