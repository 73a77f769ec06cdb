// What findings call the parts of a fabric.
#pragma once

#include "domain/part.h"
#include "engine/analysis/blame_evidence.h"

namespace fabricbench {

std::vector<std::string> node_names(const FabricMap& map, const std::vector<int>& nodes);

// "leaf3" for all rails, if `rail` is kNone. Otherwise the name that the switch has on that rail,
// or "leaf3/mlx5_2:1" where it has none of its own.
std::string switch_name(const FabricMap& map, int group, int rail);
std::string uplink_name(const FabricMap& map, int group, int rail);

struct PartNaming {
  // Name the whole node or switch, and not its share of one rail.
  bool on_all_rails = false;
  // The ends of a path are switches, and not nodes.
  bool path_joins_switches = false;
};

Part name_part(const Diagnosis& diagnosis, const FabricPart& part, const PartNaming& naming = {});

// The part that a finding names, and the others that would explain its evidence as well.
Part name_blamed_part(const BlameEvidence& evidence);
std::vector<Part> name_alternatives(const BlameEvidence& evidence);

}  // namespace fabricbench
