#include "engine/fabric/busy_links.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>

namespace fabricbench {
namespace {

// Stands for all links to and between unplaced nodes.
FabricPart unknown_links() { return uplink_part(kNone, kNone); }

// A contended CPU stays within its node. A tenant, or its traffic, may cross any uplink above it.
std::optional<BusyNode> as_busy_node(const pb::Rank& rank) {
  std::optional<BusyNode> busy;
  for (const pb::Disturbance& disturbance : rank.disturbances()) {
    if (disturbance.kind() != pb::DISTURBANCE_KIND_CPU) {
      busy = {rank.node(), disturbance.kind(), disturbance.description()};
    }
  }
  return busy;
}

// For each round in which a port was probed, who was using it; nothing if it was quiet.
using Sightings = std::map<std::uint32_t, std::optional<BusyNode>>;

// By node and rail, for only the ports that were busy at some time.
std::map<std::pair<int, int>, Sightings> sightings_of_busy_ports(const ProbeSet& set) {
  std::map<std::pair<int, int>, Sightings> ports;
  for (const Probe& probe : set.probes) {
    for (const pb::Rank& rank : probe.task->rank_details()) {
      if (as_busy_node(rank)) {
        ports.try_emplace({probe.node_of(rank), probe.rail});
      }
    }
  }
  for (const Probe& probe : set.probes) {
    for (const pb::Rank& rank : probe.task->rank_details()) {
      if (const auto port = ports.find({probe.node_of(rank), probe.rail}); port != ports.end()) {
        port->second[probe.task->round()] = as_busy_node(rank);
      }
    }
  }
  return ports;
}

// A port that was not probed in a round counts as busy in it, if it was at its next or last probe.
std::optional<BusyNode> busy_in_round(const Sightings& sightings, std::uint32_t round) {
  if (sightings.contains(round)) {
    return sightings.at(round);
  }
  const auto next = sightings.upper_bound(round);
  if (next != sightings.end() && next->second) {
    return next->second;
  }
  return next == sightings.begin() ? std::nullopt : std::prev(next)->second;
}

}  // namespace

BusyLinks::BusyLinks(const FabricMap& map, const ProbeSet& set) : map_(map) {
  std::set<std::uint32_t> rounds;
  for (const Probe& probe : set.probes) {
    rounds.insert(probe.task->round());
  }
  const auto busy_ports = sightings_of_busy_ports(set);
  for (const std::uint32_t round : rounds) {
    for (const auto& [port, sightings] : busy_ports) {
      if (const auto busy = busy_in_round(sightings, round)) {
        mark(round, port.first, port.second, *busy);
      }
    }
    // A node that was left to its tenant is never probed, and counts as busy throughout.
    for (const pb::Rank* rank : set.rules.yielded_ranks) {
      const int node = map.find_node(rank->node());
      if (node == kNone) {
        continue;
      }
      for (int rail = 0; rail < map.rail_count(); ++rail) {
        mark(round, node, rail, {rank->node(), pb::DISTURBANCE_KIND_TENANT, rank->reason()});
      }
    }
  }
  for (const Probe& probe : set.probes) {
    if (probe.grade == Grade::good) {
      for (const FabricPart& link : busy_links_of(probe)) {
        links_with_room_.insert({probe.rail, link});
      }
    }
  }
}

std::optional<BusyNode> BusyLinks::sharing_with(const Probe& probe) const {
  const std::vector<FabricPart> links = busy_links_of(probe);
  if (links.empty()) {
    return std::nullopt;
  }
  return busy_.at({probe.task->round(), links.front()});
}

bool BusyLinks::may_lack_room(const Probe& probe) const {
  return std::ranges::any_of(busy_links_of(probe), [&](const FabricPart& link) {
    return link != unknown_links() && !links_with_room_.contains({probe.rail, link});
  });
}

void BusyLinks::mark(std::uint32_t round, int node, int rail, const BusyNode& busy) {
  busy_.try_emplace({round, unknown_links()}, busy);
  for (int group = map_.leaf(node); group != kNone; group = map_.switches()[group].parent) {
    busy_.try_emplace({round, map_.physical_uplink(group, rail)}, busy);
  }
}

std::vector<FabricPart> BusyLinks::busy_links_of(const Probe& probe) const {
  std::vector<FabricPart> links;
  if (busy_.empty()) {
    return links;
  }
  map_.list_uplinks(probe.a, probe.b, probe.rail, links);
  for (FabricPart& link : links) {
    link = map_.physical_uplink(link.a, link.rail);
  }
  if (probe.length == kNone) {
    links.push_back(unknown_links());
  }
  std::erase_if(
      links, [&](const FabricPart& link) { return !busy_.contains({probe.task->round(), link}); });
  return links;
}

}  // namespace fabricbench
