// The two ends of each Ethernet rail's cable: the node's own address, and the switch's port.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/files.h"
#include "common/names.h"
#include "domain/flows.h"

namespace fabricbench {

// Sets Rail.netdev, Rail.address and, where lldpd runs, Rail.switch_port.
void describe_rail_ends(const fs::path& host_root, pb::Inventory& inventory);

// By interface, from the output of `lldpctl -f keyvalue`. An interface with several neighbours has
// no entry, since nothing tells which is at the end of its cable.
std::map<std::string, pb::CableEnd> parse_lldp_neighbours(const std::string& text);

struct NetdevAddress {
  std::string netdev;
  Address address = kNoAddress;
  int prefix_bits = 0;
};
using InterfaceAddresses = std::vector<NetdevAddress>;

// The address that the port's queue pairs send from, so that traces take the same routes: that of
// the GID which the site names, or else of the first that is routable. Nothing unless it is IPv4.
// `folder` is the port's in sysfs.
std::optional<NetdevAddress> address_of_roce_port(const fs::path& folder,
                                                  std::optional<std::uint64_t> gid_index,
                                                  const InterfaceAddresses& addresses);

}  // namespace fabricbench
