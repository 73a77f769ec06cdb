#pragma once

#include "agent/options.h"

namespace fabricbench {

// The node's rails, each with its nearest GPU. The inventory must have its NICs, interfaces and
// GPUs.
std::vector<pb::Rail> find_rails(const AgentOptions& options, const pb::Inventory& inventory);

}  // namespace fabricbench
