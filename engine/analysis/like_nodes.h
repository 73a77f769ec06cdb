// Which nodes of a run may be compared with each other.
#pragma once

#include <vector>

#include "common/names.h"

namespace fabricbench {

// The nodes whose inventory may be judged. A node that is offline and took no part is left out,
// since its inventory may be of any age.
std::vector<const pb::Node*> present_nodes(const pb::Run& run);

// Nodes that have one model of GPU, or no GPU and one model of CPU.
using LikeNodes = std::vector<const pb::Node*>;
// The present nodes, in such groups.
std::vector<LikeNodes> like_nodes(const pb::Run& run);

}  // namespace fabricbench
