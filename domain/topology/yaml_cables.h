// The `cables` of a YAML topology.
#pragma once

#include "common/names.h"
#include "common/yaml/yaml_node.h"

namespace fabricbench {

// A cable that is listed from both of its ends is kept once. Throws bad_input for a port or an
// address that two different cables have.
void read_cables(const YamlNode& list, pb::Topology& topology);

// For a topology that lists nodes and cables but no switches. The devices that nodes are cabled to
// are the leaves, and each further cable leads one level up.
void derive_switches_from_cables(pb::Topology& topology);

}  // namespace fabricbench
