#include "kernels/transports/tcp/tcp_sender.h"

#include <linux/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <thread>

#include "common/clock/clock.h"
#include "kernels/transports/flows/pacing.h"

namespace fabricbench {
namespace {

constexpr double kConnectPatienceS = 1;
// The kernel would wait a second to repeat a lost SYN, so each try has a socket of its own.
constexpr std::array kTryPatiencesS = {0.05, 0.05, 0.1, 0.1, 0.1, 0.1, 0.2, 0.3};
// Longer than the kernel waits to repeat a lost packet at the end of a stream.
constexpr double kDrainPatienceS = 0.3;
constexpr auto kProgressInterval = std::chrono::milliseconds(1);
// A slow stream is acknowledged in lumps, which must be timed closely. A fast one is limited by its
// host, where each look wakes a thread and takes the sockets' locks from their senders.
constexpr double kFastBytesPerS = 5e8;
constexpr double kLooksAtAFastStream = 200;
constexpr size_t kPingBytes = 16;

tcp_info read_info(const FileDescriptor& socket) {
  tcp_info info{};
  socklen_t size = sizeof info;
  ::getsockopt(socket.get(), IPPROTO_TCP, TCP_INFO, &info, &size);
  return info;
}

// Selective acknowledgements count, so that it rises evenly while a loss is being repaired.
double delivered_bytes(const FileDescriptor& socket) {
  const tcp_info info = read_info(socket);
  return static_cast<double>(info.tcpi_bytes_acked) +
         (static_cast<double>(info.tcpi_sacked) * info.tcpi_snd_mss);
}

bool has_connected(const FileDescriptor& socket, double patience_s) {
  int error = 0;
  socklen_t size = sizeof error;
  return wait_for(socket, POLLOUT, patience_s) &&
         ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size) == 0 && error == 0;
}

bool send_all(const FileDescriptor& socket, std::span<const std::byte> bytes, int flags = 0) {
  return ::send(socket.get(), bytes.data(), bytes.size(), flags | MSG_NOSIGNAL) ==
         std::ssize(bytes);
}

class TcpSender final : public FlowSender {
 public:
  TcpSender(TcpSending& sending, std::uint32_t label, std::uint32_t labels)
      : sending_(sending), label_(label) {
    connect(labels);
  }
  ~TcpSender() override { disconnect(); }

  std::vector<RateSample> stream(double duration_s) override {
    if (sockets_.empty()) {
      return {};
    }
    const double bytes_before = delivered();
    const auto start = Clock::now();
    const auto progress = [&] {
      // The greetings are no sign that full-size packets get through.
      const auto greetings_bytes = static_cast<double>(sockets_.size() * sizeof(Greeting));
      return StreamProgress{.bytes = delivered() - bytes_before - greetings_bytes,
                            .elapsed_s = seconds_since(start)};
    };
    std::vector<std::jthread> threads;
    threads.reserve(sockets_.size());
    for (const FileDescriptor& socket : sockets_) {
      threads.emplace_back([this, &socket] {
        bool is_open = greet(socket, {});
        while (is_open) {
          is_open = send_all(socket, sending_.data.at(0, StreamData::kPeriodBytes));
        }
      });
    }
    RateMeter meter(duration_s);
    for (StreamProgress seen; seconds_since(start) < duration_s;) {
      const bool is_fast = seen.bytes > kFastBytesPerS * seen.elapsed_s;
      sleep_for(std::max<Clock::duration>(
          kProgressInterval, from_seconds(is_fast ? duration_s / kLooksAtAFastStream : 0)));
      seen = progress();
      meter.observe(seen);
    }
    std::vector<RateSample> samples = meter.finish(progress());
    for (const FileDescriptor& socket : sockets_) {
      ::shutdown(socket.get(), SHUT_RDWR);
    }
    threads.clear();
    disconnect();
    return samples;
  }

  // TCP itself finds the losses: they are the packets that it sent again, less those that the
  // receiver then got twice.
  PacketCount count_losses(double gb_per_s, double duration_s) override {
    connect(1);
    if (sockets_.empty() || !greet(sockets_.front(), {})) {
      return {};
    }
    const FileDescriptor& socket = sockets_.front();
    const size_t packet_bytes = read_info(socket).tcpi_snd_mss;
    PacketCount count;
    pace_packets(gb_per_s * 1e9 / static_cast<double>(packet_bytes), duration_s, [&] {
      const auto packet = sending_.data.at(std::uint64_t{count.sent} * packet_bytes, packet_bytes);
      // MSG_EOR keeps the kernel from joining packets into one that is lost, or not, as a whole.
      const bool was_sent = send_all(socket, packet, MSG_EOR | MSG_DONTWAIT);
      count.sent += was_sent ? 1 : 0;
      return was_sent;
    });
    const auto sent = Clock::now();
    while (read_info(socket).tcpi_unacked > 0 && seconds_since(sent) < kDrainPatienceS) {
      sleep_for(kProgressInterval);
    }
    const tcp_info info = read_info(socket);
    const std::uint32_t needless = std::min(info.tcpi_dsack_dups, info.tcpi_total_retrans);
    count.lost = std::min(count.sent, info.tcpi_total_retrans - needless);
    disconnect();
    return count;
  }

  std::vector<double> ping_us(double duration_s) override {
    std::vector<double> times_us;
    if (sockets_.empty() || !greet(sockets_.front(), {.wants_echo = 1})) {
      return times_us;
    }
    const FileDescriptor& socket = sockets_.front();
    std::array<std::byte, kPingBytes> echo{};
    for (const auto start = Clock::now(); times_us.empty() || seconds_since(start) < duration_s;) {
      const auto sent = Clock::now();
      const auto message = sending_.data.at(times_us.size() * kPingBytes, kPingBytes);
      if (!send_all(socket, message) || !wait_for(socket, POLLIN, kConnectPatienceS) ||
          ::recv(socket.get(), echo.data(), echo.size(), MSG_DONTWAIT) != std::ssize(echo)) {
        break;
      }
      times_us.push_back(1e6 * seconds_since(sent));
    }
    disconnect();
    return times_us;
  }

 private:
  // The labels that cannot connect are left out, so the flow is dead only if all of them are.
  void connect(std::uint32_t labels) {
    disconnect();
    std::vector<std::uint32_t> waiting;
    waiting.reserve(labels);
    for (std::uint32_t i = 0; i < labels; ++i) {
      waiting.push_back(label_ + i);
    }
    for (const double patience_s : kTryPatiencesS) {
      if (!waiting.empty()) {
        waiting = try_to_connect(waiting, patience_s);
      }
    }
  }

  // Returns the labels that have not connected.
  std::vector<std::uint32_t> try_to_connect(const std::vector<std::uint32_t>& labels,
                                            double patience_s) {
    const auto start = Clock::now();
    std::vector<std::uint32_t> failed;
    std::vector<std::pair<std::uint32_t, FileDescriptor>> tries;
    for (const std::uint32_t label : labels) {
      FileDescriptor socket = open_socket(sending_.own, SOCK_STREAM, source_port_of(label));
      if (start_connecting(socket, sending_.peer.address, sending_.peer.port)) {
        tries.emplace_back(label, std::move(socket));
      } else {
        failed.push_back(label);
      }
    }
    for (auto& [label, socket] : tries) {
      if (has_connected(socket, patience_s - seconds_since(start))) {
        prepare_connection(socket);
        sockets_.push_back(std::move(socket));
      } else {
        failed.push_back(label);
      }
    }
    if (!failed.empty()) {
      // A refusal comes at once, and must not use up the tries.
      sleep_for(from_seconds(patience_s - seconds_since(start)));
    }
    return failed;
  }

  void disconnect() {
    for (const FileDescriptor& socket : sockets_) {
      const tcp_info info = read_info(socket);
      // Linux before 4.19 does not count what was sent.
      sending_.sent_bytes += std::max(info.tcpi_bytes_sent, info.tcpi_bytes_acked);
    }
    sockets_.clear();
  }

  bool greet(const FileDescriptor& socket, Greeting greeting) const {
    greeting.secret = sending_.peer.secret;
    return send_all(socket, std::as_bytes(std::span(&greeting, 1)), MSG_EOR);
  }

  double delivered() const {
    double bytes = 0;
    for (const FileDescriptor& socket : sockets_) {
      bytes += delivered_bytes(socket);
    }
    return bytes;
  }

  TcpSending& sending_;
  std::uint32_t label_;
  std::vector<FileDescriptor> sockets_;
};

}  // namespace

std::unique_ptr<FlowSender> open_tcp_sender(TcpSending& sending, std::uint32_t label,
                                            std::uint32_t labels) {
  return std::make_unique<TcpSender>(sending, label, labels);
}

}  // namespace fabricbench
