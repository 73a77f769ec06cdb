// Which ports NCCL would use on this node, and whether a GPU reaches them directly. It follows
// NCCL 2.28's rules, and shares no code with the agent's choice of rails.
#pragma once

#include <string>
#include <vector>

namespace fabricbench::emulated {

// From the environment, or else from the node's etc/nccl.conf. Empty if it is in neither.
std::string nccl_setting(const char* name);
int nccl_number(const char* name, int unset);

struct NcclPort {
  // As in mlx5_0:1.
  std::string name;
  bool is_roce = false;
  // What NCCL gets through it, less any loss that "port_shares" plants.
  double gb_per_s = 0;
};

// The active ports that NCCL_IB_HCA allows.
std::vector<NcclPort> usable_ports();

struct NearestPorts {
  // Of the usable ports, the fastest of those that are nearest to the GPU.
  std::vector<NcclPort> ports;
  bool has_gpudirect = false;
};

NearestPorts nearest_ports(int gpu);

}  // namespace fabricbench::emulated
