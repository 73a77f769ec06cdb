// What agents and the controller must agree on about an inventory, beyond inventory.proto.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "common/names.h"
#include "common/text.h"

namespace fabricbench {

// How long a run waits for a fresh inventory. It is enough for a driver without persistence mode to
// wake eight GPUs.
inline constexpr double kInventoryPatienceS = 60;

// These keys of Inventory.settings hold what the choice of rails left open, each as a list of ports
// with commas between them.

// Down on a small node without GPUs, and taken for uncabled unless another node has it up.
inline constexpr const char* kIdlePorts = "idle_ports";
// Down, and as likely a dead rail as a spare.
inline constexpr const char* kDoubtfulPorts = "doubtful_ports";
// Named by an exact NCCL_IB_HCA list, and not on the node.
inline constexpr const char* kAbsentPorts = "absent_ports";
// It would be a rail, but for NCCL_IB_HCA.
inline constexpr const char* kExcludedRails = "excluded_rails";

inline constexpr std::array kPortLists = {kIdlePorts, kDoubtfulPorts, kAbsentPorts, kExcludedRails};

inline std::vector<std::string> port_list(const pb::Inventory& inventory, const std::string& key) {
  const auto list = lookup(inventory.settings(), key);
  return list ? split(*list, ",") : std::vector<std::string>();
}

inline void add_to_port_list(const std::string& key, const std::string& port,
                             pb::Inventory& inventory) {
  std::string& list = (*inventory.mutable_settings())[key];
  list += (list.empty() ? "" : ",") + port;
}

}  // namespace fabricbench
