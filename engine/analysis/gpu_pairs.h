// Copies from one GPU of a node to another, and the link behind those that go wrong.
#pragma once

#include <set>

#include "engine/analysis/findings.h"

namespace fabricbench {

using PointSet = std::set<const pb::Point*>;

inline constexpr const char* kGpuPairAction =
    "Check the link's state and errors (nvidia-smi nvlink -s, -e), and reset the GPUs.";

// The link of one pair, of one GPU or of them all: whichever explains `bad`, the task's points that
// went wrong in the way that `point` did.
Part link_behind(const pb::Task& task, const pb::Point& point, const PointSet& bad);

// The finding must be of the point's own run.
bool is_cited_for_lack_of_nvlink(const pb::Point& point, const pb::Finding& finding);

}  // namespace fabricbench
