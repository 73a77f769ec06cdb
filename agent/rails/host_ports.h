// What sysfs says of each RDMA port, as far as it bears on whether the port is a rail.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "agent/rails/pci_tree.h"
#include "common/names.h"

namespace fabricbench {

struct HostPort {
  pb::Nic nic;
  // mlx5_0 and 1, for mlx5_0:1.
  std::string device;
  std::int64_t number = 1;
  // Equal for the ports of one card, where that can be told.
  std::string card_id;
  // The PCI address of its physical function, if it is a virtual one and the host shows that.
  std::string physical_function;
  // The agent can see its file in /dev/infiniband.
  bool has_device_file = false;
  // Its card's vital product data say that it manages the node's NVSwitches.
  bool manages_nvswitches = false;
  PciPosition position;
  // Why it is no rail. Empty for a rail, and while it still may be one.
  std::string left_out;
  pb::PortDoubt doubt = pb::PORT_DOUBT_UNSPECIFIED;

  bool is_infiniband() const { return nic.kind() == "infiniband"; }
  // 0 while it is down.
  double gbit_per_s() const { return nic.speed_gbit_per_s(); }
};

// The inventory's RDMA ports, in its order.
std::vector<HostPort> read_host_ports(const fs::path& host_root, const pb::Inventory& inventory,
                                      const PciTree& tree);

// Only root can read the vital product data that say so, and slowly. `function` is its folder.
bool is_marked_as_switch_manager(const fs::path& function);

// The fastest that one port of this kind of card runs; nothing for a card that is not known.
std::optional<double> rated_gbit_per_s(const std::string& card);

}  // namespace fabricbench
