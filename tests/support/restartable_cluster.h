#pragma once

#include <fmt/format.h>

#include <csignal>

#include "tests/support/programs.h"
#include "tests/support/relay.h"

namespace fabricbench {

// A controller, and agents that keep a state directory and dial through a relay each.
class RestartableCluster : public ProgramTest {
 protected:
  void start_cluster(int agent_count, const std::string& options = "",
                     const Variables& variables = {}) {
    controller = &start_controller();
    for (int i = 1; i <= agent_count; ++i) {
      launch(fmt::format("n{}", i), options, variables);
    }
    wait_for_nodes(agent_count);
  }

  void launch(const std::string& node, const std::string& options = "",
              const Variables& variables = {}) {
    const Relay& relay = relays.try_emplace(node, address()).first->second;
    agents[node] = &start_agent(node,
                                fmt::format("--controller {} --insecure --state-dir {} {}",
                                            relay.address(), path(node).string(), options),
                                variables);
  }

  static int stop(Process* process, int signal) {
    process->signal(signal);
    return process->wait().exit_code;
  }

  void restart_controller(int signal) {
    stop(controller, signal);
    controller = &start_controller(address());
  }

  size_t spooled(const std::string& node) const {
    return list_directory(path(node) / "fabricbench-spool").size();
  }
  void await_workers(size_t count) {
    ASSERT_TRUE(eventually([&] { return workers().size() == count; }));
  }

  Process* controller = nullptr;
  std::map<std::string, Process*> agents;
  std::map<std::string, Relay> relays;
};

}  // namespace fabricbench
