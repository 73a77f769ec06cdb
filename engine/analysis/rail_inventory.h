// What inventories show of the rails, whichever benchmarks ran.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "engine/analysis/findings.h"

namespace fabricbench {

// Names the rails that are down or missing. `nodes` are alike.
void find_lost_rails(Analysis& analysis, const std::vector<const pb::Node*>& nodes);

// The PCI addresses of the node's InfiniBand cards that gave its agent no port.
std::vector<std::string> portless_cards(const pb::Node& node);

// By node, the ports that its agent took for uncabled, and that are live rails on another of these
// like nodes.
std::map<std::string, std::vector<std::string>> idle_ports_live_elsewhere(
    const std::vector<const pb::Node*>& nodes);

// The names of the nodes whose rails are arranged just as those of another of these like nodes.
std::set<std::string> nodes_built_like_another(const std::vector<const pb::Node*>& nodes);

// "n[1-4]: mlx5_1:1, mlx5_2:1 (it has no RDMA)", a few lines for each reason.
std::vector<std::string> describe_left_out_ports(
    const google::protobuf::RepeatedPtrField<pb::Node>& nodes, size_t most_lines_for_a_reason);

}  // namespace fabricbench
