// Tells whether someone else has the node. docs/nightly.md lists the signs.
#pragma once

#include <mutex>
#include <optional>
#include <thread>

#include "agent/gpu_monitor.h"
#include "agent/node_claims.h"
#include "agent/options.h"
#include "common/clock.h"

namespace fabricbench {

// Safe to share between threads.
class Tenants {
 public:
  Tenants(const AgentOptions& options, const pb::Inventory& inventory, const GpuMonitor& monitor,
          NodeClaims& claims)
      : options_(options), inventory_(inventory), monitor_(monitor), claims_(claims) {}

  // What shows that there is one. It may take seconds.
  std::optional<std::string> find();

 private:
  std::optional<std::string> find_on_gpus() const;
  std::optional<std::string> find_pod();

  const AgentOptions& options_;
  const pb::Inventory& inventory_;
  const GpuMonitor& monitor_;
  NodeClaims& claims_;
  std::mutex mutex_;
  std::optional<Clock::time_point> pods_read_at_;
  std::optional<std::string> pod_;
};

// Keeps looking on a thread of its own, so that a task's supervision never waits.
class TenantWatch {
 public:
  explicit TenantWatch(Tenants& tenants);
  std::optional<std::string> arrival() const;

 private:
  mutable std::mutex mutex_;
  std::optional<std::string> arrival_;
  std::jthread thread_;
};

// The labels of the Kubernetes node of that name. Throws unavailable.
std::map<std::string, std::string> kubernetes_labels(const std::string& node);

}  // namespace fabricbench
