#pragma once

#include "agent/config/options.h"
#include "agent/rails/pci_tree.h"

namespace fabricbench {

// Adds the node's rails, each with its place and nearest GPU, and the ports that are left out. The
// inventory must have its NICs, interfaces, GPUs and environment.
void describe_rails(const AgentOptions& options, const std::vector<PciFunction>& functions,
                    pb::Inventory& inventory);

}  // namespace fabricbench
