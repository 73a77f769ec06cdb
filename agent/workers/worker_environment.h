#pragma once

#include <optional>
#include <string>

#include "agent/config/options.h"
#include "common/process/child_process.h"

namespace fabricbench {

// Whether a variable shapes results and is safe to store. The rest may hold secrets.
bool is_recorded_variable(const std::string& name);

// The one NIC that a fabric probe may use on this node. Empty for any other task.
std::string pinned_interface(const pb::TaskSpec& task, const std::string& node);

struct WorkerSetting {
  const AgentOptions& options;
  const pb::Inventory& inventory;
  const pb::TaskSpec& task;
  // Both are removed when the task ends. The second is in memory.
  fs::path scratch_directory;
  fs::path shared_memory_directory;
};

// The agent's own environment, plus what the task needs. A job reaches it only through its choice
// of algorithm; tuning that the operator has set is kept.
Environment worker_environment(const WorkerSetting& setting, std::uint32_t rank,
                               Environment inherited);

// The interfaces that OpenMPI is told to use, comma-separated. Nothing where it chooses by itself.
std::optional<std::string> mpi_interfaces(const WorkerSetting& setting);

}  // namespace fabricbench
