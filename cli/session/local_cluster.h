#pragma once

#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "agent/agent.h"
#include "controller/service/controller.h"

namespace fabricbench {

// A controller and agents within this process, joined by a socket that only this user can reach.
class LocalCluster {
 public:
  static constexpr unsigned kMostAgents = 256;

  // Returns once every agent has connected. Several agents divide the GPUs among them, or with
  // share_gpu all use the first. Without a `store`, results go with the cluster.
  LocalCluster(const std::optional<fs::path>& store, const AgentOptions& options,
               unsigned agent_count);

  // How many agents give the nodes of a run that several local agents made. 1 for any other run.
  static unsigned agents_to_repeat(const pb::Manifest& manifest);

  const Endpoint& endpoint() const { return endpoint_; }

 private:
  TemporaryDirectory directory_;
  Endpoint endpoint_;
  std::vector<std::unique_ptr<Agent>> agents_;
  std::optional<Controller> controller_;
  // Last, so that the agents stop while the controller is still there.
  std::vector<std::jthread> threads_;
};

}  // namespace fabricbench
