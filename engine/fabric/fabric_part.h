// The things in a fabric that can be at fault, by number. FabricMap gives the numbers, and
// engine/analysis/fabric_names.h the names that people see.
#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <span>
#include <utility>

namespace fabricbench {

// In place of the number of a node, switch, rail or hypothesis.
inline constexpr int kNone = -1;

// Of several parts that explain the same probes, the one whose kind comes first here is named.
enum class FabricPartKind : std::uint8_t {
  // Whatever only the traffic between ends `a` and `b` relies on.
  path,
  // Node `a`'s NIC, its cable, and the GPU's way to it.
  port,
  // All links from switch `a` to its parent.
  uplink,
  // Switch `a`, which may stand for several that serve the same nodes.
  switch_group,
  // A mismatch between the sets of software versions `a` and `b`.
  software,
  // The whole rail.
  rail,
  // The unknown links out of a group of nodes that no topology places, but that are fast among
  // themselves. `a` is the group's first node.
  boundary,
};

struct FabricPart {
  FabricPartKind kind = FabricPartKind::rail;
  int a = 0;
  int b = 0;
  // kNone for a part that all rails have in common.
  int rail = 0;

  auto operator<=>(const FabricPart&) const = default;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const FabricPart& part) {  // NOLINT(*-identifier-naming)
    return Hash::combine(std::move(hash), part.kind, part.a, part.b, part.rail);
  }
};

inline FabricPart path_part(int a, int b, int rail) {
  return {FabricPartKind::path, std::min(a, b), std::max(a, b), rail};
}
inline FabricPart port_part(int node, int rail) { return {FabricPartKind::port, node, 0, rail}; }
inline FabricPart uplink_part(int group, int rail) {
  return {FabricPartKind::uplink, group, 0, rail};
}
inline FabricPart switch_part(int group, int rail) {
  return {FabricPartKind::switch_group, group, 0, rail};
}
inline FabricPart software_part(int one, int other, int rail) {
  return {FabricPartKind::software, std::min(one, other), std::max(one, other), rail};
}
inline FabricPart rail_part(int rail) { return {FabricPartKind::rail, 0, 0, rail}; }
inline FabricPart boundary_part(int first_node, int rail) {
  return {FabricPartKind::boundary, first_node, 0, rail};
}

// Traffic between many different pairs relies on it, even pairs with no end in common. So other
// faults can lie within it, and several probes can test it at once.
inline bool is_shared_part(const FabricPart& part) {
  switch (part.kind) {
    case FabricPartKind::path:
    case FabricPartKind::port:
      return false;
    case FabricPartKind::uplink:
    case FabricPartKind::switch_group:
    case FabricPartKind::software:
    case FabricPartKind::rail:
    case FabricPartKind::boundary:
      break;
  }
  return true;
}

inline int count_of_kind(std::span<const FabricPart> parts, FabricPartKind kind) {
  return static_cast<int>(std::ranges::count(parts, kind, &FabricPart::kind));
}

}  // namespace fabricbench
