// What a healthy node with eight GPUs would say, for tests that speak the agents' protocol.
#pragma once

#include "domain/agent_protocol.h"

namespace fabricbench {

pb::FromAgent synthetic_hello(const std::string& name, int rails = 1);
// A point for each of the node's ranks and each case, with 30 samples.
pb::FromAgent synthetic_report(const pb::TaskSpec& task, const std::string& node);

}  // namespace fabricbench
