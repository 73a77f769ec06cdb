// What decides a worker's environment, and the interfaces that follow from it.
#pragma once

#include <string>
#include <vector>

#include "agent/config/options.h"

namespace fabricbench {

struct WorkerSetting {
  const AgentOptions& options;
  const pb::Inventory& inventory;
  const pb::TaskSpec& task;
  // Both are removed when the task ends. The second is in memory.
  fs::path scratch_directory;
  fs::path shared_memory_directory;
};

// A probe's own rail, or else the agent's --interface values. Throws failed for a probe of a rail
// that the node lacks.
std::vector<std::string> named_interfaces(const WorkerSetting& setting);

// The rail of a task with a flow plan: the one that it is pinned to, or loopback.
pb::Rail rail_of_probe(const WorkerSetting& setting);

// Those of them that a library can be told to use. For EFA it takes the devices nearest to the GPU.
std::vector<std::string> task_interfaces(const WorkerSetting& setting);
// The same, in two parts.
std::vector<std::string> task_rdma_ports(const WorkerSetting& setting);
std::vector<std::string> task_socket_interfaces(const WorkerSetting& setting);

}  // namespace fabricbench
