// What agents and the controller must agree on about an inventory, beyond inventory.proto.
#pragma once

#include <string>
#include <vector>

#include "common/names.h"

namespace fabricbench {

// How long a run waits for a fresh inventory. It is enough for a driver without persistence mode to
// wake eight GPUs.
inline constexpr double kInventoryPatienceS = 60;

inline bool is_rdma(const pb::Nic& nic) {
  return nic.kind() == "infiniband" || nic.kind() == "roce";
}

inline std::vector<std::string> ports_in_doubt(const pb::Inventory& inventory,
                                               pb::PortDoubt doubt) {
  std::vector<std::string> names;
  for (const pb::DoubtedPort& port : inventory.doubted_ports()) {
    if (port.doubt() == doubt) {
      names.push_back(port.name());
    }
  }
  return names;
}

}  // namespace fabricbench
