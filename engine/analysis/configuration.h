// What inventories alone can show.
#pragma once

#include <string>
#include <vector>

#include "common/names.h"
#include "engine/analysis/manifest_changes.h"

namespace fabricbench {

// Nodes that cannot use their GPUs, lack some, or are set up unlike the rest.
std::vector<pb::Finding> configuration_findings(const pb::Run& run);

// "AMD GPU (1002:74a1) x 8". Empty for a node that has none.
std::string describe_undriven_accelerators(const pb::Inventory& inventory);

}  // namespace fabricbench
