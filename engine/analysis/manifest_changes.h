// What has changed between two runs, in words.
#pragma once

#include <string>
#include <vector>

#include "common/names.h"

namespace fabricbench {

// "n[1-4]: driver was 570.1 and is now 580.2", for everything that has changed.
std::vector<std::string> manifest_differences(const pb::Manifest& before,
                                              const pb::Manifest& after);

// "the driver went from 570.1 to 580.2", for everything that has changed on one node.
std::vector<std::string> node_changes(const pb::Node& before, const pb::Node& after);

}  // namespace fabricbench
