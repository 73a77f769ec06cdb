#pragma once

#include <cstdint>
#include <memory>

#include "kernels/transports/flows/flow_transport.h"
#include "kernels/transports/tcp/tcp_connection.h"

namespace fabricbench {

struct TcpPeer {
  Address address = kNoAddress;
  std::uint16_t port = 0;
  std::uint64_t secret = 0;
};

// What all of a rank's senders share. It must outlast them.
struct TcpSending {
  RailEnd own;
  StreamData data;
  TcpPeer peer;
  std::uint64_t sent_bytes = 0;
};

// It has connected, or given up, when this returns.
std::unique_ptr<FlowSender> open_tcp_sender(TcpSending& sending, std::uint32_t label,
                                            std::uint32_t labels);

}  // namespace fabricbench
