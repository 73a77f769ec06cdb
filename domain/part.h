#pragma once

#include <string>
#include <vector>

#include "common/names.h"

namespace fabricbench {

// What a finding blames.
struct Part {
  pb::FindingKind kind = pb::FINDING_KIND_UNSPECIFIED;
  std::string name;
  std::vector<std::string> nodes;
};

// A GPU, or else a part of the host.
Part device_part(const std::string& node, const std::string& device);
// A link or a setting of one node, named NODE/PART.
Part linked_part(pb::FindingKind kind, const std::string& node, const std::string& part);
// Several nodes that were measured together, of which none can be singled out. It is never of kind
// `node` unless there is only one, so that nothing drains them all.
Part group_part(const std::vector<std::string>& nodes);
// What is blamed when a benchmark has slowed down on all of these nodes alike.
Part fleet_part(const std::string& benchmark, const std::vector<std::string>& nodes);

inline Part part_of(const pb::Finding& finding) {
  return {.kind = finding.kind(), .name = finding.part(), .nodes = to_vector(finding.nodes())};
}

bool is_within_a_node(const Part& part);

}  // namespace fabricbench
