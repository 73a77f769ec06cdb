// Which uplinks other people's traffic may have been using, in each round of a diagnosis.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "engine/fabric/probes.h"

namespace fabricbench {

class BusyLinks {
 public:
  // The probes must be graded. The map must outlast it.
  BusyLinks(const FabricMap& map, const ProbeSet& set);

  // A node that may have been using one of the probe's links while it ran.
  std::optional<BusyNode> sharing_with(const Probe& probe) const;
  // One of its uplinks was busy, and no probe has got its full rate through that while it was.
  bool may_lack_room(const Probe& probe) const;

 private:
  // A busy node may use every uplink above it, and any link that the topology does not tell of.
  void mark(std::uint32_t round, int node, int rail, const BusyNode& busy);
  std::vector<FabricPart> busy_links_of(const Probe& probe) const;

  const FabricMap& map_;
  // By round and link.
  absl::flat_hash_map<std::pair<std::uint32_t, FabricPart>, BusyNode> busy_;
  // The busy links that a good probe has crossed, each with that probe's rail.
  absl::flat_hash_set<std::pair<int, FabricPart>> links_with_room_;
};

}  // namespace fabricbench
