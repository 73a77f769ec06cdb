#pragma once

#include <functional>

#include "common/names.h"
#include "proto/agent_stream.pb.h"

namespace fabricbench {

// Takes a task's messages to the controller, and never waits for the network.
using Uplink = std::function<void(pb::FromAgent)>;

}  // namespace fabricbench
