// What findings call the parts of a fabric, and what to do about each.
#pragma once

#include "engine/analysis/findings.h"
#include "engine/fabric/blame.h"

namespace fabricbench {

// "leaf3", or "leaf3/mlx5_2:1" where the switch has no name of its own on that rail.
std::string switch_name(const Layout& layout, int group, std::optional<int> rail);

// With `on_all_rails`, the whole node or switch. A path is between switches if `by_load`.
Part name_part(const Diagnosis& diagnosis, const FabricPart& part, bool on_all_rails, bool by_load);

std::string fabric_action(const Blame& blame, pb::FindingKind kind, bool imported);

// A `fabricbench run` on few nodes that shows the fault again.
std::string reproducing_command(const Diagnosis& diagnosis, const Blame& blame, const Part& part);

}  // namespace fabricbench
