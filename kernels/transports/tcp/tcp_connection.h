// What the two ends of a probe's TCP connection have in common.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/harness/device.h"
#include "kernels/transports/flows/sockets.h"

namespace fabricbench {

// A connection starts with this. Then the sender's StreamData follows.
struct Greeting {
  std::uint64_t secret = 0;
  // Not 0 if the receiver is to send everything back.
  std::uint64_t wants_echo = 0;
};

// An endless sequence of bytes. It repeats within the CPU's cache, so checking it costs little.
class StreamData {
 public:
  static constexpr size_t kPeriodBytes = size_t{256} * 1024;

  explicit StreamData(std::uint64_t seed);

  // `size` is at most kPeriodBytes.
  std::span<const std::byte> at(std::uint64_t offset, size_t size) const {
    return twice_.bytes().subspan(offset % kPeriodBytes, size);
  }
  void check(std::uint64_t offset, std::span<const std::byte> received, Mismatches& wrong) const;

 private:
  Buffer twice_;
};

// Makes the socket blocking, and has it closed with a reset. That drops what it has not yet sent,
// and leaves its ports free for the next flow with the same label.
void prepare_connection(const FileDescriptor& socket);

}  // namespace fabricbench
