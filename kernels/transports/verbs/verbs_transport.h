#pragma once

#include <memory>
#include <string>
#include <vector>

#include "kernels/harness/benchmark.h"
#include "kernels/transports/flows/flow_transport.h"

namespace fabricbench {

// RDMA writes on the rank's rail, between the memory of its device and the other rank's. It records
// how the port was set up among the context's conditions. Throws unsupported if it cannot be used.
std::unique_ptr<FlowTransport> make_verbs_transport(Context& context, size_t size_bytes);

// The ports of a RoCE v2 flow, for a trace that needs no queue pair.
FlowPorts roce_ports(std::uint32_t label);

}  // namespace fabricbench
