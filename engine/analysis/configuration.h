// What inventories alone can show.
#pragma once

#include <string>
#include <vector>

#include "common/names.h"

namespace fabricbench {

// The nodes whose inventory may be judged. That of an offline node that took no part may be of any
// age.
std::vector<const pb::Node*> present_nodes(const pb::Run& run);

// Those, in groups that have one model of GPU, or none and one model of CPU.
std::vector<std::vector<const pb::Node*>> like_nodes(const pb::Run& run);

// Nodes that cannot use their GPUs, lack some, or are set up unlike the rest.
std::vector<pb::Finding> configuration_findings(const pb::Run& run);

// "AMD GPU (1002:74a1) x 8". Empty for a node that has none.
std::string describe_undriven_accelerators(const pb::Inventory& inventory);

// "n[1-4]: driver was 570.1 and is now 580.2", for everything that has changed.
std::vector<std::string> manifest_differences(const pb::Manifest& before,
                                              const pb::Manifest& after);

// "the driver went from 570.1 to 580.2", for everything that has changed on one node.
std::vector<std::string> node_changes(const pb::Node& before, const pb::Node& after);

}  // namespace fabricbench
