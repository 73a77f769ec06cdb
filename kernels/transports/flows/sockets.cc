#include "kernels/transports/flows/sockets.h"

#include <poll.h>
#include <sys/socket.h>

#include <cmath>

#include "common/error.h"

namespace fabricbench {
namespace {

sockaddr_in socket_address(Address address, std::uint16_t port) {
  sockaddr_in result{};
  result.sin_family = AF_INET;
  result.sin_port = htons(port);
  result.sin_addr.s_addr = htonl(address);
  return result;
}

FileDescriptor new_socket(int socket_type) {
  FileDescriptor socket(::socket(AF_INET, socket_type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket) {
    fail(ErrorKind::failed, "cannot open a socket: {}", errno_text());
  }
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  return socket;
}

bool try_bind(const FileDescriptor& socket, Address address, std::uint16_t port) {
  const sockaddr_in own = socket_address(address, port);
  return ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&own), sizeof own) == 0;
}

}  // namespace

FileDescriptor open_socket(const RailEnd& own, int socket_type, std::uint16_t port) {
  FileDescriptor socket = new_socket(socket_type);
  // With these options, the kernel could hand out a port that another such socket has.
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, port == 0 ? 0 : 1);
  set_option(socket, SOL_SOCKET, SO_REUSEPORT, port == 0 ? 0 : 1);
  // Before Linux 5.7 only root may do this. The source address alone then chooses the way out.
  if (!own.netdev.empty() &&
      ::setsockopt(socket.get(), SOL_SOCKET, SO_BINDTODEVICE, own.netdev.c_str(),
                   static_cast<socklen_t>(own.netdev.size())) != 0 &&
      errno != EPERM) {
    fail(ErrorKind::failed, "cannot bind a socket to {}: {}", own.netdev, errno_text());
  }
  if (!try_bind(socket, own.address, port)) {
    fail(ErrorKind::failed, "cannot bind to {}:{}: {}", format_address(own.address), port,
         errno_text());
  }
  return socket;
}

FileDescriptor open_listener(Address own, std::uint16_t port) {
  FileDescriptor socket = new_socket(SOCK_STREAM);
  if (!try_bind(socket, own, port) || ::listen(socket.get(), SOMAXCONN) != 0) {
    if (errno == EADDRINUSE && port != 0) {
      return open_listener(own, 0);
    }
    fail(ErrorKind::failed, "cannot listen on {}: {}", format_address(own), errno_text());
  }
  // Set only now: a second listener is still refused, while a trace may send from this port.
  set_option(socket, SOL_SOCKET, SO_REUSEPORT, 1);
  return socket;
}

void set_option(const FileDescriptor& socket, int level, int name, int value) {
  if (::setsockopt(socket.get(), level, name, &value, sizeof value) != 0) {
    fail(ErrorKind::failed, "cannot set option {} of a socket: {}", name, errno_text());
  }
}

std::uint16_t port_of(const FileDescriptor& socket) {
  sockaddr_in own{};
  socklen_t size = sizeof own;
  if (::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&own), &size) != 0) {
    fail(ErrorKind::failed, "cannot read a socket's port: {}", errno_text());
  }
  return ntohs(own.sin_port);
}

bool start_connecting(const FileDescriptor& socket, Address peer, std::uint16_t port) {
  const sockaddr_in other = socket_address(peer, port);
  return ::connect(socket.get(), reinterpret_cast<const sockaddr*>(&other), sizeof other) == 0 ||
         errno == EINPROGRESS;
}

bool wait_for(const FileDescriptor& socket, short events, double timeout_s) {
  pollfd watched{.fd = socket.get(), .events = events, .revents = 0};
  return ::poll(&watched, 1, static_cast<int>(std::ceil(std::max(0.0, timeout_s) * 1e3))) > 0;
}

}  // namespace fabricbench
