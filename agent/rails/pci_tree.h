// The node's PCI devices, and how near they are to each other.
#pragma once

#include <compare>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/files.h"

namespace fabricbench {

// Ids are as sysfs spells them, such as 0x10de.
struct PciFunction {
  std::string address;
  std::string class_code;
  std::string vendor;
  std::string device_id;
};

// In the order of their addresses.
std::vector<PciFunction> list_pci_functions(const fs::path& host_root);

inline bool is_nvidia_gpu(const PciFunction& function) {
  return function.vendor == "0x10de" && function.class_code.starts_with("0x03");
}

// "0000:9b:00" for 0000:9b:00.1: what the functions of one card have in common.
inline std::string pci_slot(const std::string& address) {
  return address.substr(0, address.find('.'));
}

// Where a device sits. Both are empty if nothing is known.
struct PciPosition {
  // Its root bus or CPU, and then each bridge above it from the top down.
  std::vector<std::string> path;
  std::optional<int> numa_node;
};

// The greater is the nearer.
struct Nearness {
  // How much of their paths is the same.
  size_t shared_depth = 0;
  bool same_numa_node = false;

  bool shares_a_switch() const { return shared_depth > 1; }
  auto operator<=>(const Nearness&) const = default;
};

Nearness nearness(const PciPosition& a, const PciPosition& b);

class PciTree {
 public:
  explicit PciTree(fs::path host_root) : host_root_(std::move(host_root)) {}

  // A VM's sysfs shows no switches, so its cloud gives NCCL the real tree as XML. What that file
  // says of a device then counts in place of sysfs. Throws bad_input.
  void read_nccl_topology(const fs::path& file);

  PciPosition position(const std::string& address) const;
  // Of the device that a link in sysfs leads to, such as class/net/eth0/device.
  PciPosition position_behind(const fs::path& link) const;

 private:
  PciPosition locate(const std::string& address, const fs::path& folder) const;

  fs::path host_root_;
  std::map<std::string, PciPosition> declared_;
};

}  // namespace fabricbench
