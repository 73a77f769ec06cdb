// Starts the processes of one task on this node, and owns the directories that they work in.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "agent/workers/local_rank.h"
#include "agent/workers/worker_environment.h"

namespace fabricbench {

// The start of the name of each directory that this node makes in its storage directory.
std::string storage_prefix(const AgentOptions& options);

// It must outlast the processes that it starts, and its arguments must outlast it.
class WorkerLauncher {
 public:
  // Throws if a directory cannot be made.
  WorkerLauncher(const AgentOptions& options, const pb::Inventory& inventory,
                 const pb::TaskSpec& task, const fs::path& scratch_root);

  // For OpenMPI. The workers follow once the server has said what their environment must be.
  std::unique_ptr<ChildProcess> start_pmix(const std::vector<LocalRank>& ranks);
  // Does nothing for a rank that has ended. `variables` are NAME=VALUE.
  void start_worker(LocalRank& local, const std::vector<std::string>& variables) const;

 private:
  WorkerSetting setting() const;
  pb::ToWorker launch_message(const LocalRank& local) const;

  const AgentOptions& options_;
  const pb::Inventory& inventory_;
  const pb::TaskSpec& task_;
  TemporaryDirectory scratch_;
  std::unique_ptr<TemporaryDirectory> shared_memory_;
  std::unique_ptr<TemporaryDirectory> storage_;
};

}  // namespace fabricbench
