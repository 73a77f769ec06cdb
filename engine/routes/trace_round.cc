#include "engine/routes/trace_round.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <numeric>

#include "engine/fabric/label_plans.h"

namespace fabricbench {
namespace {

// A small fabric needs more partners for each port, so that a cable can be retested between others.
constexpr size_t kMostPortsOfSmallRail = 64;
constexpr int kRingsOfSmallRail = 3;
// Each takes a worker on the port's node.
constexpr int kMostPartners = 6;
// A rail gets about this many traces, within the bounds for each pair and direction. With two
// partners, 16 labels put 32 traces on each cable of a fabric that is not oversubscribed.
constexpr size_t kTracesForSmallRail = 1024;
constexpr size_t kFewestLabels = 16;
constexpr size_t kMostLabels = 256;

struct AddressedPort {
  Port port = 0;
  Address subnet = kNoAddress;
};

std::vector<AddressedPort> addressed_ports(const FabricMap& map, const RoundSetting& setting,
                                           int rail) {
  std::vector<AddressedPort> ports;
  for (int node = 0; node < map.node_count(); ++node) {
    const pb::Rail* own = map.port(node, rail);
    const auto address = own == nullptr ? std::nullopt : address_of(*own);
    if (address && setting.available[node] && !map.is_down(node, rail)) {
      ports.push_back({.port = port_on(map, node, rail), .subnet = address->subnet()});
    }
  }
  return ports;
}

// Each port is paired with the next one in a random ring that is in another subnet.
std::vector<std::pair<Port, Port>> pair_in_rings(const std::vector<AddressedPort>& ports,
                                                 std::mt19937_64& random) {
  const auto differ = [](const auto& one, const auto& other) { return one.subnet != other.subnet; };
  if (std::ranges::adjacent_find(ports, differ) == ports.end()) {
    return {};
  }
  std::vector<int> order(ports.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<std::pair<Port, Port>> pairs;
  absl::flat_hash_set<std::pair<Port, Port>> known;
  absl::flat_hash_map<Port, int> partners;
  const int rings = ports.size() <= kMostPortsOfSmallRail ? kRingsOfSmallRail : 1;
  for (int ring = 0; ring < rings; ++ring) {
    shuffle_by_seed(order, random());
    size_t next = 0;
    for (size_t place = 0; place < order.size(); ++place) {
      const AddressedPort& own = ports[order[place]];
      next = std::max(next, place + 1);
      while (!differ(own, ports[order[next % order.size()]])) {
        ++next;
      }
      const Port partner = ports[order[next % order.size()]].port;
      if (std::max(partners[own.port], partners[partner]) < kMostPartners &&
          known.insert(std::minmax(own.port, partner)).second) {
        ++partners[own.port];
        ++partners[partner];
        pairs.emplace_back(own.port, partner);
      }
    }
  }
  return pairs;
}

}  // namespace

std::vector<PlannedProbe> plan_traces(const FabricMap& map, const RoundSetting& setting) {
  std::mt19937_64 random((std::uint64_t{setting.seed} << 32U) + setting.number);
  std::vector<PlannedProbe> probes;
  for (const int rail : setting.rails) {
    const auto pairs = pair_in_rings(addressed_ports(map, setting, rail), random);
    for (const auto& [first, second] : pairs) {
      const auto labels = static_cast<std::uint32_t>(
          std::clamp(kTracesForSmallRail / (2 * pairs.size()), kFewestLabels, kMostLabels));
      probes.push_back({.first = first,
                        .second = second,
                        .plan = plan_both_ways(pb::FLOW_PATTERN_TRACE, labels, random)});
    }
  }
  return probes;
}

}  // namespace fabricbench
