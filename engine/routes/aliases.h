// Works out which addresses belong to one switch.
//
// Most switches answer from the port that a packet came in on, so one switch has many addresses,
// each of which names a cable. Such an address tells of two switches: the one that has it, and the
// one at the cable's other end. Two hops in a row then show that two addresses tell of the same
// switch. Other switches answer from one address for all ports, which names only the switch.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/routes/traces.h"

namespace fabricbench {

// Switches are known here by arbitrary numbers, under Aliases::group_limit.
struct AddressFacts {
  int owner = kNone;
  // The switch at the other end of its cable. kNone for an address that names no cable.
  int neighbour = kNone;
  // That of its cable's other end, where cables are /30 or /31 subnets. It may never have answered.
  Address mate = kNoAddress;

  bool names_a_cable() const { return neighbour != kNone; }
};

struct Aliases {
  // By Port.
  std::vector<int> leaves;
  // In the order of TraceSet::addresses().
  std::vector<AddressFacts> addresses;
  int group_limit = 0;
  // The bits in which the addresses of a cable's two ends differ; 0 if they follow no such rule.
  Address mate_bits = 0;
  // Why the traces cannot be made into a map of the fabric.
  std::optional<std::string> problem;
};

Aliases resolve_aliases(const FabricMap& map, const TraceSet& set);

// Counting from 0 at the leaves, of the switch at that hop of a route that goes up and then down.
inline int level_at(size_t hop, size_t length) {
  return static_cast<int>(std::min(hop, length - 1 - hop));
}
// The route goes up from the hop before to this one.
inline bool rises_to(size_t hop, size_t length) { return 2 * hop < length; }

}  // namespace fabricbench
