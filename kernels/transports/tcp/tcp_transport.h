#pragma once

#include <cstdint>
#include <memory>

#include "kernels/transports/flows/flow_transport.h"

namespace fabricbench {

// One connection for each label. It listens on the rail's address until it is destroyed, and takes
// only connections that come from the peer and know the secret in its offer. Both ranks need the
// same `seed`, from which the data is made.
std::unique_ptr<FlowTransport> make_tcp_transport(const RailEnd& own, std::uint64_t seed);

// The ports of a flow to a receiver that listens on that one.
FlowPorts tcp_ports(std::uint32_t label, std::uint16_t listening);

}  // namespace fabricbench
