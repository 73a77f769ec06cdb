#include "kernels/transports/flows/tracer.h"

// The kernel's header needs timespec.
// clang-format off
#include <ctime>
#include <linux/errqueue.h>
// clang-format on
#include <netinet/ip_icmp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <list>
#include <set>

#include "common/clock/clock.h"

namespace fabricbench {
namespace {

constexpr int kFirstTtl = 64;
constexpr int kMostSwitches = 15;
// Each has another source port, so that some get past a black hole.
constexpr int kGreetings = 16;
constexpr double kGreetingPatienceS = 1;
// A switch answers from its CPU, within tens of milliseconds.
constexpr double kAnswerPatienceS = 0.15;
constexpr size_t kMostOpenQueries = 16;
constexpr auto kPauseBetweenPasses = std::chrono::milliseconds(100);

// IP's option: its kind, length and next free place, room for nine addresses, and a byte to pad it.
using RecordRoute = std::array<std::uint8_t, 40>;
constexpr size_t kMostRecorded = 9;

// One datagram, with its control messages.
class Reception {
 public:
  Reception(const FileDescriptor& socket, int flags) {
    message_.msg_name = &sender_;
    message_.msg_namelen = sizeof sender_;
    message_.msg_iov = &vector_;
    message_.msg_iovlen = 1;
    message_.msg_control = control_.data();
    message_.msg_controllen = control_.size();
    size_ = ::recvmsg(socket.get(), &message_, flags | MSG_DONTWAIT);
  }
  Reception(const Reception&) = delete;
  Reception& operator=(const Reception&) = delete;
  ~Reception() = default;

  Address sender() const { return ntohl(sender_.sin_addr.s_addr); }
  std::optional<std::uint8_t> first_byte() const {
    return size_ > 0 ? std::optional(payload_) : std::nullopt;
  }

  template <typename Value>
  std::optional<Value> control(int type) {
    if (size_ < 0) {
      return std::nullopt;
    }
    for (cmsghdr* entry = CMSG_FIRSTHDR(&message_); entry != nullptr;
         entry = CMSG_NXTHDR(&message_, entry)) {
      if (entry->cmsg_level == IPPROTO_IP && entry->cmsg_type == type &&
          entry->cmsg_len >= CMSG_LEN(sizeof(Value))) {
        Value value{};
        std::memcpy(&value, CMSG_DATA(entry), sizeof value);
        return value;
      }
    }
    return std::nullopt;
  }

 private:
  sockaddr_in sender_{};
  std::uint8_t payload_ = 0;
  iovec vector_{.iov_base = &payload_, .iov_len = 1};
  alignas(cmsghdr) std::array<char, 256> control_{};
  msghdr message_{};
  ssize_t size_ = -1;
};

// A packet that is meant to expire at one switch of one flow's route.
struct Query {
  size_t flow = 0;
  size_t hop = 0;
  // NOLINTNEXTLINE(readability-redundant-member-init): the constructor is explicit.
  FileDescriptor socket = FileDescriptor();
  Clock::time_point sent;
};

void send_query(const RailEnd& own, Address peer, const PortPair& ports, Query& query) {
  // The flow's last socket must be gone before the next can have its ports.
  query.socket = FileDescriptor();
  query.socket = open_socket(own, ports.socket_type, ports.source);
  query.sent = Clock::now();
  set_option(query.socket, IPPROTO_IP, IP_RECVERR, 1);
  set_option(query.socket, IPPROTO_IP, IP_TTL, static_cast<int>(query.hop + 1));
  if (start_connecting(query.socket, peer, ports.destination) && ports.socket_type == SOCK_DGRAM) {
    const auto hop = static_cast<std::uint8_t>(query.hop);
    ::send(query.socket.get(), &hop, 1, 0);
  }
}

// kNoAddress for any other error, and for a late answer to the flow's previous query.
Address read_answer(const Query& query, const PortPair& ports) {
  struct Answer {
    sock_extended_err error;
    sockaddr_in from;
  };
  Reception reception(query.socket, MSG_ERRQUEUE);
  const auto answer = reception.control<Answer>(IP_RECVERR);
  const bool is_late =
      ports.socket_type == SOCK_DGRAM && reception.first_byte().value_or(query.hop) != query.hop;
  if (!answer || is_late || answer->error.ee_origin != SO_EE_ORIGIN_ICMP ||
      answer->error.ee_type != ICMP_TIME_EXCEEDED) {
    return kNoAddress;
  }
  return ntohl(answer->from.sin_addr.s_addr);
}

// Every flow leaves through the same switch, so only the first asks for that one.
std::optional<size_t> next_missing_hop(const std::vector<Hops>& routes, size_t flow, size_t from) {
  for (size_t hop = std::max<size_t>(from, flow == 0 ? 0 : 1); hop < routes[flow].size(); ++hop) {
    if (routes[flow][hop] == kNoAddress) {
      return hop;
    }
  }
  return std::nullopt;
}

bool is_complete(const std::vector<Hops>& routes) {
  for (size_t flow = 0; flow < routes.size(); ++flow) {
    if (next_missing_hop(routes, flow, 0)) {
      return false;
    }
  }
  return true;
}

}  // namespace

Tracer::Tracer(RailEnd own)
    : own_(std::move(own)), socket_(open_socket({.address = own_.address}, SOCK_DGRAM, 0)) {
  set_option(socket_, IPPROTO_IP, IP_RECVTTL, 1);
  set_option(socket_, IPPROTO_IP, IP_RECVOPTS, 1);
}

void Tracer::greet(std::span<const std::uint8_t> ip_options) const {
  for (int i = 0; i < kGreetings; ++i) {
    const FileDescriptor socket = open_socket(own_, SOCK_DGRAM, 0);
    set_option(socket, IPPROTO_IP, IP_TTL, kFirstTtl);
    if (::setsockopt(socket.get(), IPPROTO_IP, IP_OPTIONS, ip_options.data(),
                     static_cast<socklen_t>(ip_options.size())) == 0 &&
        start_connecting(socket, peer_, peer_port_)) {
      ::send(socket.get(), "", 1, 0);
    }
  }
}

void Tracer::send_recording_packets() const {
  greet(RecordRoute{IPOPT_RR, sizeof(RecordRoute) - 1, IPOPT_MINOFF});
}

std::vector<Hops> Tracer::take_recorded_routes() const {
  std::set<Hops> routes;
  for (int i = 0; i < 2 * kGreetings; ++i) {
    Reception reception(socket_, 0);
    const auto option = reception.control<RecordRoute>(IP_RECVOPTS);
    // The sender records itself first, and the receiver may have recorded itself last.
    const size_t recorded = option ? ((*option)[IPOPT_OFFSET] - IPOPT_MINOFF) / sizeof(Address) : 0;
    if (reception.sender() != peer_ || recorded <= switches_ || recorded > kMostRecorded) {
      continue;
    }
    Hops hops(switches_);
    std::memcpy(hops.data(), &(*option)[IPOPT_MINOFF - 1 + sizeof(Address)],
                switches_ * sizeof(Address));
    std::ranges::transform(hops, hops.begin(), [](Address address) { return ntohl(address); });
    routes.insert(hops);
  }
  return {routes.begin(), routes.end()};
}

bool Tracer::meet(Address peer, std::uint16_t peer_port) {
  peer_ = peer;
  peer_port_ = peer_port;
  greet({});
  const auto ttl = receive_ttl();
  if (!ttl || *ttl > kFirstTtl || kFirstTtl - *ttl > kMostSwitches) {
    return false;
  }
  switches_ = kFirstTtl - *ttl;
  return true;
}

std::optional<int> Tracer::receive_ttl() const {
  const auto start = Clock::now();
  while (seconds_since(start) < kGreetingPatienceS) {
    wait_for(socket_, POLLIN, kGreetingPatienceS - seconds_since(start));
    Reception reception(socket_, 0);
    if (const auto ttl = reception.control<int>(IP_TTL); ttl && reception.sender() == peer_) {
      return ttl;
    }
  }
  return std::nullopt;
}

int Tracer::ask_for_missing_hops(const std::vector<PortPair>& flows, double limit_s,
                                 std::vector<Hops>& routes) const {
  const auto start = Clock::now();
  // False if the flow has nothing more to ask.
  const auto ask_next = [&](Query& query, size_t from) {
    const auto hop = next_missing_hop(routes, query.flow, from);
    if (hop) {
      query.hop = *hop;
      send_query(own_, peer_, flows[query.flow], query);
    }
    return hop.has_value();
  };
  std::list<Query> open;
  size_t next_flow = 0;
  int answers = 0;
  while ((next_flow < flows.size() || !open.empty()) && seconds_since(start) < limit_s) {
    while (next_flow < flows.size() && open.size() < kMostOpenQueries) {
      if (Query query{.flow = next_flow++}; ask_next(query, 0)) {
        open.push_back(std::move(query));
      }
    }
    std::vector<pollfd> watched;
    watched.reserve(open.size());
    for (const Query& query : open) {
      watched.push_back({.fd = query.socket.get(), .events = 0, .revents = 0});
    }
    ::poll(watched.data(), watched.size(), 10);
    auto events = watched.begin();
    for (auto query = open.begin(); query != open.end(); ++events) {
      bool goes_on = true;
      if (events->revents != 0 || seconds_since(query->sent) > kAnswerPatienceS) {
        const Address answer = read_answer(*query, flows[query->flow]);
        routes[query->flow][query->hop] = answer;
        answers += answer == kNoAddress ? 0 : 1;
        goes_on = ask_next(*query, query->hop + 1);
      }
      query = goes_on ? std::next(query) : open.erase(query);
    }
  }
  return answers;
}

TracedRoutes Tracer::trace(const std::vector<PortPair>& flows,
                           const TracePatience& patience) const {
  const auto start = Clock::now();
  TracedRoutes traced{.routes = std::vector<Hops>(flows.size(), Hops(switches_, kNoAddress))};
  ask_for_missing_hops(flows, patience.limit_s, traced.routes);
  auto answered = Clock::now();
  while (!is_complete(traced.routes) && seconds_since(answered) < patience.silence_s) {
    sleep_for(kPauseBetweenPasses);
    const double left_s = patience.limit_s - seconds_since(start);
    if (left_s <= 0) {
      traced.rationed = true;
      break;
    }
    if (ask_for_missing_hops(flows, left_s, traced.routes) > 0) {
      traced.rationed = true;
      answered = Clock::now();
    }
  }
  if (switches_ > 0) {
    for (Hops& route : traced.routes) {
      route.front() = traced.routes.front().front();
    }
  }
  return traced;
}

}  // namespace fabricbench
