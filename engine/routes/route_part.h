// The things in a traced fabric that can be at fault.
#pragma once

#include <compare>
#include <cstdint>
#include <set>
#include <vector>

#include "engine/routes/route_graph.h"

namespace fabricbench {

// Of several parts that explain the same flows, the one whose kind comes first here is named.
enum class RoutePartKind : std::uint8_t {
  // A Port's NIC and its cable: in both directions, when it sends, and when it receives.
  port,
  sending_port,
  receiving_port,
  // These four are indices into the RouteGraph.
  cable,
  link,
  // All cables from a switch to the level above.
  uplinks,
  whole_switch,
  rail,
  // Whatever only the traffic between Ports `index` and `other` relies on.
  path,
};

struct RoutePart {
  RoutePartKind kind = RoutePartKind::rail;
  int index = 0;
  int other = 0;

  auto operator<=>(const RoutePart&) const = default;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const RoutePart& part) {  // NOLINT(*-identifier-naming)
    return Hash::combine(std::move(hash), part.kind, part.index, part.other);
  }

  bool is_port() const { return kind <= RoutePartKind::receiving_port; }
  bool is_cable() const { return kind == RoutePartKind::cable || kind == RoutePartKind::link; }
  // It is made of many ports or cables, which may have faults of their own.
  bool is_composite() const {
    return kind >= RoutePartKind::uplinks && kind != RoutePartKind::path;
  }
};

// The thing that would be repaired: the whole port or cable, for one direction of it.
RoutePart without_direction(const RouteGraph& graph, const RoutePart& part);

// The links that belong to it. None for a port, a path or a rail.
std::vector<int> links_of(const RouteGraph& graph, const RoutePart& part);

// The cables from a switch to the level above.
std::set<int> uplink_cables(const RouteGraph& graph, int lower);

// Appends what packets from one port to another rely on, over these links. A part may come twice.
void add_parts(const FabricMap& map, const RouteGraph& graph, PortEnds ends,
               std::span<const int> route, std::vector<RoutePart>& parts);

}  // namespace fabricbench
