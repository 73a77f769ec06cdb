#pragma once

#include <vector>

#include "common/names.h"

namespace fabricbench {

// The nodes that a job asks for: those it names, in its order, or else all that are known; of
// either, those that match its selector. Offline and never-seen nodes are included, so that a run
// cannot pass without them. Throws unavailable if that leaves no node worth waiting for.
std::vector<pb::Node> select_nodes(const pb::Job& job, const std::vector<pb::Node>& known);

}  // namespace fabricbench
