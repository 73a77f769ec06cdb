// The two ends of each Ethernet rail's cable: the node's own address, and the switch's port.
#pragma once

#include <map>
#include <string>

#include "common/files.h"
#include "common/names.h"

namespace fabricbench {

// Sets Rail.netdev, Rail.address and, where lldpd runs, Rail.switch_port.
void describe_rail_ends(const fs::path& host_root, pb::Inventory& inventory);

// By interface, from the output of `lldpctl -f keyvalue`. An interface with several neighbours has
// no entry, since nothing tells which is at the end of its cable.
std::map<std::string, pb::CableEnd> parse_lldp_neighbours(const std::string& text);

}  // namespace fabricbench
