#include "kernels/transports/tcp/tcp_connection.h"

#include <fcntl.h>
#include <linux/tcp.h>
#include <sys/socket.h>

#include <cstring>

#include "common/error.h"
#include "kernels/harness/host_memory.h"

namespace fabricbench {

StreamData::StreamData(std::uint64_t seed) : twice_(allocate_host(2 * kPeriodBytes)) {
  const Pattern pattern{.seed = seed};
  host_fill(twice_.bytes().first(kPeriodBytes), pattern);
  host_fill(twice_.bytes().last(kPeriodBytes), pattern);
}

void StreamData::check(std::uint64_t offset, std::span<const std::byte> received,
                       Mismatches& wrong) const {
  const auto expected = at(offset, received.size());
  if (std::memcmp(received.data(), expected.data(), received.size()) == 0) {
    return;
  }
  for (size_t i = 0; i < received.size(); ++i) {
    if (received[i] != expected[i]) {
      wrong.record(offset + i);
    }
  }
}

void prepare_connection(const FileDescriptor& socket) {
  const linger reset{.l_onoff = 1, .l_linger = 0};
  if (::fcntl(socket.get(), F_SETFL, 0) != 0 ||
      ::setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset) != 0) {
    fail(ErrorKind::failed, "cannot set up a connection: {}", errno_text());
  }
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
}

}  // namespace fabricbench
