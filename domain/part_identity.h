// What stays the same when a part moves or its host is renamed.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "domain/part.h"
#include "proto/fleet.pb.h"

namespace fabricbench {

using NodesByName = std::map<std::string, const pb::Node*>;
NodesByName nodes_by_name(const pb::Manifest& manifest);

// A GPU's UUID or a port's address, where the node's inventory has it. Any other part is known by
// its kind and name.
pb::PartIdentity identity_of(const Part& part, const NodesByName& nodes);
// Those of the node, its NUMA nodes, its GPUs and its rails.
std::vector<pb::PartIdentity> identities_in(const pb::Node& node);
bool has_part(const pb::Node& node, const pb::PartIdentity& identity);
// All parts of one model together.
pb::PartIdentity fleet_identity(const std::string& model);

// The store keeps a part's records under this, so it must never change for a kind that exists.
std::string key_of(const pb::PartIdentity& identity);
inline bool same_part(const pb::PartIdentity& a, const pb::PartIdentity& b) {
  return key_of(a) == key_of(b);
}

// "GPU-1f0c...", "0c42:a103:0065:1e2a:1", "node n3" or "fleet NVIDIA H200".
std::string describe(const pb::PartIdentity& identity);

}  // namespace fabricbench
