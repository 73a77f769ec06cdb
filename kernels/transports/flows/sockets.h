// IPv4 sockets that keep to one rail.
#pragma once

#include <netinet/in.h>

#include <cstdint>
#include <string>

#include "common/files.h"
#include "domain/flows.h"

namespace fabricbench {

struct PortPair {
  // SOCK_STREAM or SOCK_DGRAM.
  int socket_type = SOCK_STREAM;
  std::uint16_t source = 0;
  std::uint16_t destination = 0;
};

struct RailEnd {
  Address address = kNoAddress;
  // Empty leaves the choice to the routing table.
  std::string netdev;
};

// These throw failed, naming what the kernel refused.

// Non-blocking, and bound to the rail's address. Port 0 is any that is free. Other sockets of this
// kind may have the same port.
FileDescriptor open_socket(const RailEnd& own, int socket_type, std::uint16_t port);
// On that port if it is free, and otherwise on any.
FileDescriptor open_listener(Address own, std::uint16_t port);
void set_option(const FileDescriptor& socket, int level, int name, int value);
std::uint16_t port_of(const FileDescriptor& socket);

// False if it failed at once. Otherwise the socket becomes writable when the attempt ends.
bool start_connecting(const FileDescriptor& socket, Address peer, std::uint16_t port);
// False if nothing happened in time. An error or a hang-up counts as an event.
bool wait_for(const FileDescriptor& socket, short events, double timeout_s);

}  // namespace fabricbench
