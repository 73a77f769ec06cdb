// What a node's tasks must know of each other. Probes of different rails run at once.
#pragma once

#include <sys/types.h>

#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace fabricbench {

class NodeClaims {
 public:
  // Claims the GPU, unless `other_use` says who else is using it. It is not asked while another of
  // our tasks holds the GPU, since it would name that one.
  std::optional<std::string> claim_gpu(
      const std::string& uuid, const std::function<std::optional<std::string>()>& other_use);
  void release_gpu(const std::string& uuid);
  // How many of our tasks hold it.
  size_t holders(const std::string& uuid);

  // For a worker that outlived SIGKILL. While one remains, the node runs nothing.
  void add_stuck_worker(pid_t pid);
  std::optional<pid_t> stuck_worker();

 private:
  std::mutex mutex_;
  std::multiset<std::string> claimed_gpus_;
  // Its own, since heartbeats take it and must not wait for a GPU.
  std::mutex workers_mutex_;
  std::vector<pid_t> stuck_workers_;
};

std::string describe_stuck_worker(pid_t pid);

}  // namespace fabricbench
