#include "tests/support/relay.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <list>

#include "common/clock/clock.h"
#include "common/error.h"

namespace fabricbench {
namespace {

FileDescriptor tcp_socket() {
  return FileDescriptor(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
}

sockaddr_in on_loopback(int port) {
  return {.sin_family = AF_INET,
          .sin_port = htons(static_cast<std::uint16_t>(port)),
          .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

// False once either side has closed.
bool pass_on(const FileDescriptor& from, const FileDescriptor& to) {
  std::array<char, 65536> bytes{};
  const ssize_t count = ::recv(from.get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
  return count < 0 ? errno == EAGAIN
                   : count > 0 && ::send(to.get(), bytes.data(), count, MSG_NOSIGNAL) == count;
}

}  // namespace

Relay::Relay(const std::string& target) : listener_(tcp_socket()) {
  sockaddr_in own = on_loopback(0);
  socklen_t size = sizeof(own);
  auto* address = reinterpret_cast<sockaddr*>(&own);
  if (::bind(listener_.get(), address, size) != 0 || ::listen(listener_.get(), 16) != 0 ||
      ::getsockname(listener_.get(), address, &size) != 0) {
    fail(ErrorKind::failed, "the relay cannot listen: {}", errno_text());
  }
  port_ = ntohs(own.sin_port);
  thread_ = std::jthread([this, port = std::stoi(target.substr(target.rfind(':') + 1))](
                             const std::stop_token& stop) { carry(stop, port); });
}

void Relay::carry(const std::stop_token& stop, int target_port) {
  std::list<std::array<FileDescriptor, 2>> connections;
  while (!stop.stop_requested()) {
    if (partitioned_) {
      sleep_for(std::chrono::milliseconds(10), stop);
      continue;
    }
    if (reset_.exchange(false)) {
      connections.clear();
    }
    std::vector<pollfd> watched = {{.fd = listener_.get(), .events = POLLIN}};
    for (const auto& ends : connections) {
      watched.insert(watched.end(), {{.fd = ends[0].get(), .events = POLLIN},
                                     {.fd = ends[1].get(), .events = POLLIN}});
    }
    ::poll(watched.data(), watched.size(), 10);
    connections.remove_if(
        [](const auto& ends) { return !pass_on(ends[0], ends[1]) || !pass_on(ends[1], ends[0]); });
    if (watched[0].revents != 0) {
      std::array ends = {FileDescriptor(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)),
                         tcp_socket()};
      if (sockaddr_in far = on_loopback(target_port);
          ::connect(ends[1].get(), reinterpret_cast<sockaddr*>(&far), sizeof(far)) == 0) {
        connections.push_back(std::move(ends));
      }
    }
  }
}

}  // namespace fabricbench
