#pragma once

#include <functional>
#include <set>

#include "controller/alert/cluster_manager.h"
#include "controller/alert/options.h"
#include "controller/store/store.h"

namespace fabricbench {

// Keeps the nodes that are out of service in step with the confirmed faults.
class Quarantine {
 public:
  Quarantine(QuarantineOptions options, std::unique_ptr<ClusterManager> manager, StoreWriter write)
      : options_(std::move(options)), manager_(std::move(manager)), write_(std::move(write)) {}

  // False if something is left to try again.
  bool reconcile(const StoreReader& store, size_t known_nodes);

 private:
  void release(const std::string& node);
  // False if the node is not ours to hold.
  bool hold(const std::string& node, const std::string& reason);
  // To the log and the webhook, once for each node until there is something else to say of it.
  void announce(const std::string& node, const std::string& text);

  QuarantineOptions options_;
  std::unique_ptr<ClusterManager> manager_;
  StoreWriter write_;
  std::map<std::string, std::string> announced_;
};

}  // namespace fabricbench
