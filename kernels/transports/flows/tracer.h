// Learns which switches a flow's packets cross, as traceroute does. It needs no privilege.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernels/transports/flows/sockets.h"

namespace fabricbench {

struct TracedRoutes {
  // One for each pair of ports.
  std::vector<Hops> routes;
  // Some switch answered only when it was asked again.
  bool rationed = false;
};

struct TracePatience {
  double limit_s = 0;
  // It gives up on the missing answers once none has come for this long.
  double silence_s = 0;
};

// Both ranks make one, tell each other its port, and call meet().
class Tracer {
 public:
  explicit Tracer(RailEnd own);

  std::uint16_t port() const { return port_of(socket_); }
  // Counts the switches on the way, from the TTL of the peer's packets. So no trace need reach the
  // peer, whose RoCE NIC would not answer. False if none of its packets came.
  bool meet(Address peer, std::uint16_t peer_port);

  // Only after meet() has succeeded.
  TracedRoutes trace(const std::vector<PortPair>& flows, const TracePatience& patience) const;

  // A switch whose answers are lost on a dead cable cannot tell its address on that cable. Packets
  // that record their route carry it to the peer instead, along the direction that works.
  void send_recording_packets() const;
  // Those of the peer's that have come: the address by which they left each switch.
  std::vector<Hops> take_recorded_routes() const;

 private:
  void greet(std::span<const std::uint8_t> ip_options) const;
  std::optional<int> receive_ttl() const;
  // Asks once for each missing hop. Returns how many answered.
  int ask_for_missing_hops(const std::vector<PortPair>& flows, double limit_s,
                           std::vector<Hops>& routes) const;

  RailEnd own_;
  FileDescriptor socket_;
  Address peer_ = kNoAddress;
  std::uint16_t peer_port_ = 0;
  size_t switches_ = 0;
};

}  // namespace fabricbench
