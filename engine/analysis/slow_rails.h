#pragma once

#include <vector>

#include "common/names.h"

namespace fabricbench {

// Rails that are slower than the same rail of other nodes, or than the node's other rails. `nodes`
// are alike.
std::vector<pb::Finding> slow_rail_findings(const std::vector<const pb::Node*>& nodes,
                                            const pb::Topology& topology);

}  // namespace fabricbench
