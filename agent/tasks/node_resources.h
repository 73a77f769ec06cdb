#pragma once

#include "agent/config/options.h"
#include "agent/disturbances/node_claims.h"
#include "agent/disturbances/tenants.h"
#include "agent/health/gpu_monitor.h"
#include "common/clock/time_source.h"

namespace fabricbench {

// What outlasts a task.
struct NodeResources {
  const AgentOptions& options;
  const pb::Inventory& inventory;
  GpuMonitor& monitor;
  fs::path scratch_root;
  NodeClaims& claims;
  Tenants& tenants;
  TimeSource& time = real_time();
};

}  // namespace fabricbench
