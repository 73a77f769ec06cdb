// A diagnosis of one node has nothing to probe it with, so it borrows partners.
#pragma once

#include <string>
#include <vector>

#include "common/names.h"

namespace fabricbench {

// The manifest has one node, and its job is nothing but diagnoses that it cannot do without.
bool needs_partners(const pb::Manifest& manifest);

// A few of `idle`, with the same backend and number of rails as `lone`: some on its leaf, and some
// on others. All of them come with their inventories.
std::vector<std::string> choose_partners(const pb::Node& lone, const std::vector<pb::Node>& idle,
                                         const pb::Topology& topology);

}  // namespace fabricbench
