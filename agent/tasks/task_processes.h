// A task's workers and PMIx server, and the messages that pass through the agent to and from them.
#pragma once

#include <memory>
#include <vector>

#include "agent/tasks/task_ranks.h"
#include "agent/tasks/uplink.h"
#include "agent/workers/worker_launcher.h"

namespace fabricbench {

class TaskProcesses {
 public:
  // The arguments must outlast it.
  TaskProcesses(const NodeResources& node, const pb::TaskSpec& task, TaskRanks& ranks,
                const Uplink& uplink)
      : node_(node), task_(task), ranks_(ranks), uplink_(uplink) {}

  // For the ranks that have not ended. Throws if a process or a directory cannot be made.
  void start();
  // Returns once a process or `also` has something to read, and at the latest after 20 ms.
  void wait_for_input(int also) const;
  // Each deals with what has arrived, and throws if a process is beyond that.
  void serve_workers();
  void serve_pmix();
  // Hands a rendezvous's blobs, or the opening of a gate, to the processes that wait for it.
  void relay(const pb::ToAgent& message);

  // A worker that ended well gets time to exit, and a profiler around it until the task's timeout.
  bool is_waiting_for_an_exit() const;
  // Kills whatever is left, and waits 15 s at most. A worker that outlasts that puts the node out
  // of order.
  void stop();

 private:
  std::vector<ChildProcess*> children() const;
  void serve_worker(LocalRank& local);
  void forward(const pb::Contribution& contribution) const;

  const NodeResources& node_;
  const pb::TaskSpec& task_;
  TaskRanks& ranks_;
  const Uplink& uplink_;
  // Declared before the PMIx server, so that the directories are removed after it has gone.
  std::unique_ptr<WorkerLauncher> launcher_;
  std::unique_ptr<ChildProcess> pmix_;
};

}  // namespace fabricbench
