// The node table as clients see it.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "controller/schedule/node_table.h"
#include "proto/client_api.pb.h"

namespace fabricbench {

// By node, the id of the run that has leased it.
using LeaseHolders = std::unordered_map<std::string, std::string>;

// All of the nodes, with their states and labels alone.
std::vector<pb::Node> node_outlines(const NodeTable& nodes, const LeaseHolders& holders);

// As many of the nodes after that name as fit a reply.
pb::NodeList page_of_nodes(const NodeTable& nodes, const LeaseHolders& holders,
                           const std::string& after);

}  // namespace fabricbench
