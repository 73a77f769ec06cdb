#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "domain/reason.h"

namespace fabricbench {

// By node, the reason for leaving it out.
using FaultyNodes = std::map<std::string, Reason>;

// The nodes on which the steps before this one found a faulty part of the node's own, if the
// job asks to skip them; and those that the run has left to a tenant. The run is left as it was.
FaultyNodes faulty_nodes(pb::Run& run, std::uint32_t step);

}  // namespace fabricbench
