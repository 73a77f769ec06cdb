// Host roots with made-up RDMA ports, and what an agent's code makes of them.
#pragma once

#include <fmt/format.h>

#include <algorithm>

#include "agent/rails/network.h"
#include "agent/rails/rails.h"
#include "common/text.h"
#include "tests/captures/host_root.h"

namespace fabricbench {

// One word for each port, from mlx5_0 on: the link layer (i or e), and the speed or "-" for a port
// that is down. A word may end in ":CARD", which is otherwise `card`.
inline void lay_out_ports(const fs::path& root, const std::string& ports,
                          const std::string& card = "MT4129") {
  int number = 0;
  for (const std::string& word : words(ports)) {
    const auto fields = split(word, ":");
    const bool is_down = word[1] == '-';
    lay_out_port(root, {.device = fmt::format("mlx5_{}", number++),
                        .card = fields.size() > 1 ? fields[1] : card,
                        .state = is_down ? "Down" : "Active",
                        .rate_gbit_per_s = is_down ? "40" : fields[0].substr(1),
                        .link_layer = word[0] == 'i' ? "InfiniBand" : "Ethernet"});
  }
}

// The word so many times, each followed by a space.
inline std::string times(int count, const std::string& word) {
  return join(std::vector(count, word), " ") + " ";
}

// Puts the root's ports and rails into an inventory, whose GPUs get these addresses.
inline void read_rails(const fs::path& root, const std::vector<std::string>& gpu_addresses,
                       pb::Inventory& inventory) {
  for (size_t i = 0; i < gpu_addresses.size(); ++i) {
    inventory.mutable_gpus(static_cast<int>(i))->set_pci_address(gpu_addresses[i]);
  }
  for (pb::Nic& nic : list_nics(root)) {
    *inventory.add_nics() = std::move(nic);
  }
  describe_rails({.controller = {.address = "unix:none"}, .host_root = root},
                 list_pci_functions(root), inventory);
}

// GPU i shares a switch with mlx5_i, and with as many more as it takes to place `ports`.
inline std::vector<std::string> put_beside_gpus(const fs::path& root, int gpus, int ports) {
  std::vector<std::vector<std::string>> devices(gpus);
  for (int port = 0; port < ports; ++port) {
    devices[port * gpus / ports].push_back(fmt::format("mlx5_{}", port));
  }
  return lay_out_pci_tree(root, devices);
}

}  // namespace fabricbench
