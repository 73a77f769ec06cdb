#pragma once

#include <deque>
#include <functional>
#include <mutex>
#include <vector>

#include "agent/config/options.h"
#include "agent/disturbances/node_claims.h"
#include "agent/disturbances/tenants.h"
#include "agent/health/gpu_monitor.h"
#include "agent/tasks/task_inbox.h"
#include "agent/workers/worker_launcher.h"
#include "common/process/child_process.h"
#include "proto/agent_stream.pb.h"

namespace fabricbench {

// What outlasts a task.
struct NodeResources {
  const AgentOptions& options;
  const pb::Inventory& inventory;
  GpuMonitor& monitor;
  fs::path scratch_root;
  NodeClaims& claims;
  Tenants& tenants;
};

using Uplink = std::function<void(pb::FromAgent)>;

// Runs this node's ranks of a task, and returns when their workers and files are gone. Whatever
// goes wrong is in the report.
pb::NodeReport run_task(const NodeResources& node, const pb::TaskSpec& task, TaskInbox& inbox,
                        const Uplink& uplink);

}  // namespace fabricbench
