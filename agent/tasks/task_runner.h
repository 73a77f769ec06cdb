#pragma once

#include "agent/tasks/node_resources.h"
#include "agent/tasks/task_inbox.h"
#include "agent/tasks/uplink.h"
#include "proto/agent_stream.pb.h"

namespace fabricbench {

// Runs this node's ranks of a task, and returns when their workers and files are gone. Whatever
// goes wrong is in the report.
pb::NodeReport run_task(const NodeResources& node, const pb::TaskSpec& task, TaskInbox& inbox,
                        const Uplink& uplink);

}  // namespace fabricbench
