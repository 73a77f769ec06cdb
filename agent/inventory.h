#pragma once

#include "agent/gpu_monitor.h"
#include "agent/options.h"

namespace fabricbench {

// Describes the node, asking each worker program about its own backend. A backend that does not
// work is recorded as a problem. Throws bad_input for an option that names a part the node lacks.
pb::Inventory take_inventory(const AgentOptions& options, const GpuMonitor& monitor);

// The host name without its domain, as Slurm names nodes.
std::string default_node_name();

}  // namespace fabricbench
