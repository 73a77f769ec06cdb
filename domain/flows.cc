#include "domain/flows.h"

#include <absl/strings/str_split.h>
#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>

#include "common/units.h"
#include "domain/backend.h"
#include "domain/blame_tuning.h"

namespace fabricbench {
namespace {

constexpr double kLeastTracePatienceS = 10;
// TCP needs this long to get past its slow start, and verbs to get past a switch's buffers.
constexpr double kShortestTcpSliceS = 0.1;
constexpr double kShortestVerbsSliceS = 0.01;

}  // namespace

double trace_patience_s(const pb::Controls& controls) {
  return std::max(kLeastTracePatienceS, controls.start_timeout_s() / 2);
}

double sweep_slice_s(const pb::Controls& controls, std::uint32_t labels) {
  const bool is_tcp = controls.transport() == pb::PROBE_TRANSPORT_TCP;
  return std::max(controls.budget_s() / labels, is_tcp ? kShortestTcpSliceS : kShortestVerbsSliceS);
}

pb::ProbeTransport library_transport(pb::Backend backend) {
  switch (transport_of(backend)) {
    case Transport::mpi:
      return pb::PROBE_TRANSPORT_MPI;
    case Transport::nccl:
      return pb::PROBE_TRANSPORT_NCCL;
    case Transport::none:
      break;
  }
  return pb::PROBE_TRANSPORT_UNSPECIFIED;
}

double standing_gb_per_s(const pb::FlowResult& flow) {
  const bool has_stalled = flow.mean_gb_per_s() < tuning::kStalledMeanShare * flow.gb_per_s();
  return has_stalled ? flow.mean_gb_per_s() : flow.gb_per_s();
}

bool is_lossy(const pb::FlowResult& flow) {
  return flow.packets_lost() >= tuning::kFewestLostPackets &&
         loss_percent(flow) >= 100 * tuning::kLeastLossShare;
}

double loss_percent(const pb::FlowResult& flow) {
  return flow.packets_sent() == 0 ? 0 : 100.0 * flow.packets_lost() / flow.packets_sent();
}

Address parse_address(std::string_view text) {
  in_addr parsed{};
  return ::inet_pton(AF_INET, std::string(text).c_str(), &parsed) == 1 ? ntohl(parsed.s_addr)
                                                                       : kNoAddress;
}

std::string format_address(Address address) {
  return fmt::format("{}.{}.{}.{}", address >> 24U, (address >> 16U) & 255U, (address >> 8U) & 255U,
                     address & 255U);
}

Address InterfaceAddress::subnet() const {
  return prefix_bits == 0 ? 0 : address & (~Address{0} << static_cast<unsigned>(32 - prefix_bits));
}

std::optional<InterfaceAddress> address_of(const pb::Rail& rail) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(rail.address(), '/');
  const Address address = parse_address(parts.first);
  const auto prefix_bits = to_count(parts.second);
  if (address == kNoAddress || !prefix_bits || *prefix_bits > 32) {
    return std::nullopt;
  }
  return InterfaceAddress{.address = address, .prefix_bits = static_cast<int>(*prefix_bits)};
}

void parse_hops(std::string_view route, Hops& hops) {
  hops.clear();
  for (const absl::string_view hop :
       absl::StrSplit(absl::string_view(route.data(), route.size()), ' ', absl::SkipEmpty())) {
    hops.push_back(parse_address({hop.data(), hop.size()}));
  }
}

std::string format_hops(const Hops& hops) {
  std::string route;
  for (const Address hop : hops) {
    if (!route.empty()) {
      route += ' ';
    }
    route += hop == kNoAddress ? "*" : format_address(hop);
  }
  return route;
}

bool may_be_same_route(const Hops& one, const Hops& other) {
  return std::ranges::equal(one, other, [](Address a, Address b) {
    return a == b || a == kNoAddress || b == kNoAddress;
  });
}

}  // namespace fabricbench
