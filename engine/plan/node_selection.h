#pragma once

#include <vector>

#include "common/names.h"

namespace fabricbench {

bool matches_selector(const pb::Job& job, const pb::Node& node);

// The nodes that a job asks for: those it names, in its order, or else all that are known; of
// either, those that match its selector. Offline and never-seen nodes are included, so that a run
// cannot pass without them. Throws unavailable if that leaves no node worth waiting for.
std::vector<pb::Node> select_nodes(const pb::Job& job, const std::vector<pb::Node>& known);

// Lists in the manifest the nodes that a user might take to be in the run, and that select_nodes()
// leaves out: those that the job names and its selector rules out, and those of the topology that
// have never connected. A job that chooses its nodes makes no claim on the rest of the topology.
void list_left_out_nodes(const std::vector<pb::Node>& known, pb::Manifest& manifest);

}  // namespace fabricbench
