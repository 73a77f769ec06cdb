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

// Rails that are slower than the same rail of other nodes, or than the node's other rails. `nodes`
// are alike.
std::vector<pb::Finding> slow_rail_findings(const std::vector<const pb::Node*>& nodes,
                                            const pb::Topology& topology);

// The PCI addresses of the node's InfiniBand cards that gave its agent no port.
std::vector<std::string> portless_cards(const pb::Node& node);

// By node, the ports that its agent took for uncabled, and that are live rails on another of these
// like nodes.
std::map<std::string, std::vector<std::string>> idle_ports_live_elsewhere(
    const std::vector<const pb::Node*>& nodes);

// The names of the nodes whose rails are laid out just as those of another of these like nodes.
std::set<std::string> nodes_with_a_shared_layout(const std::vector<const pb::Node*>& nodes);

// "n[1-4]: mlx5_1:1, mlx5_2:1 (it has no RDMA)", a few lines for each reason.
std::vector<std::string> describe_left_out_ports(
    const google::protobuf::RepeatedPtrField<pb::Node>& nodes, size_t most_lines_for_a_reason);

}  // namespace fabricbench
