#pragma once

#include <map>
#include <string>

#include "common/names.h"

namespace fabricbench {

// By node, the reason for leaving it out.
using FaultyNodes = std::map<std::string, std::string>;

// The nodes on which the steps before this one found a faulty part of the node's own, if the
// job asks to skip them; and those that the run has left to a tenant.
FaultyNodes faulty_nodes(const pb::Run& run, std::uint32_t step);

}  // namespace fabricbench
