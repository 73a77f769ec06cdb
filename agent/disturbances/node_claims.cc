#include "agent/disturbances/node_claims.h"

#include <sys/wait.h>

namespace fabricbench {

std::optional<std::string> NodeClaims::claim_gpu(
    const std::string& uuid, const std::function<std::optional<std::string>()>& other_use) {
  const std::scoped_lock lock(mutex_);
  auto use = claimed_gpus_.contains(uuid) ? std::nullopt : other_use();
  if (!use) {
    claimed_gpus_.insert(uuid);
  }
  return use;
}

void NodeClaims::release_gpu(const std::string& uuid) {
  const std::scoped_lock lock(mutex_);
  claimed_gpus_.extract(uuid);
}

size_t NodeClaims::holders(const std::string& uuid) {
  const std::scoped_lock lock(mutex_);
  return claimed_gpus_.count(uuid);
}

void NodeClaims::add_stuck_worker(pid_t pid) {
  const std::scoped_lock lock(workers_mutex_);
  stuck_workers_.push_back(pid);
}

std::optional<pid_t> NodeClaims::stuck_worker() {
  const std::scoped_lock lock(workers_mutex_);
  std::erase_if(stuck_workers_, [](pid_t pid) { return ::waitpid(pid, nullptr, WNOHANG) != 0; });
  return stuck_workers_.empty() ? std::nullopt : std::optional(stuck_workers_.front());
}

std::string describe_stuck_worker(pid_t pid) {
  return "an earlier worker (pid " + std::to_string(pid) + ") cannot be killed; reboot the node";
}

}  // namespace fabricbench
