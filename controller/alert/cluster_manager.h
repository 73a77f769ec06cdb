#pragma once

#include <memory>
#include <string>

namespace fabricbench {

// Takes nodes out of service in Kubernetes or Slurm. Each method throws if it cannot ask.
class ClusterManager {
 public:
  ClusterManager() = default;
  ClusterManager(const ClusterManager&) = delete;
  ClusterManager& operator=(const ClusterManager&) = delete;
  virtual ~ClusterManager() = default;

  // False, with nothing changed, if someone else has it out of service already.
  virtual bool hold(const std::string& node, const std::string& reason) = 0;
  // False if the node is no longer held by us: it is then left in or out of service as it is.
  virtual bool release(const std::string& node) = 0;
};

// `kind` is "kubernetes" or "slurm". Throws bad_input if that cannot be reached from here.
std::unique_ptr<ClusterManager> open_cluster_manager(const std::string& kind);

}  // namespace fabricbench
