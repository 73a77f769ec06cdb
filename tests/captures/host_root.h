// Lays out the folder that an agent takes as its --host-root, from what tools print on real nodes.
// Every function throws Error on input that it cannot use.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/files.h"

namespace fabricbench {

// The folder of real nodes' captures, which only some checkouts have beside them.
std::optional<fs::path> node_captures();
inline constexpr const char* kNoNodeCaptures =
    "there are no captures of real nodes beside the source";

// One port, in ibstat's words. An empty text is one that the capture lacks.
struct RdmaPort {
  std::string device;
  int number = 1;
  std::string card = "MT4129";
  std::string firmware;
  std::string guid;
  std::string system_guid;
  std::string state = "Active";
  std::string physical_state = "LinkUp";
  std::string rate_gbit_per_s = "400";
  std::string link_layer = "InfiniBand";
};

std::vector<RdmaPort> parse_ibstat(const std::string& text);

// These three fill sys/class/infiniband, and say nothing of PCI. Laying a port out again changes
// it.
void lay_out_port(const fs::path& root, const RdmaPort& port);
void lay_out_ibstat(const fs::path& root, const std::string& text);
// The archive holds one folder, which is a copy of /sys/class/infiniband.
void lay_out_sysfs_archive(const fs::path& root, const fs::path& archive);

// As a pulled cable leaves a port.
void take_port_down(const fs::path& root, const std::string& device, int number = 1);
// As a card that has fallen off the bus leaves sysfs.
void remove_rdma_device(const fs::path& root, const std::string& device);

struct PciDevice {
  // As sysfs spells it: 0000:9b:00.0.
  std::string address;
  // The bridges above it, from the top down.
  std::vector<std::string> bridges;
  std::string class_code = "0x020700";
  std::string vendor = "0x15b3";
  std::string device_id = "0x1021";
  int numa_node = 0;
};

// Gives the device's folder.
fs::path lay_out_pci_device(const fs::path& root, const PciDevice& device);
// Makes an RDMA device a function of a PCI device. Both must have been laid out.
void plug_in(const fs::path& root, const std::string& rdma_device, const std::string& pci_address);

// A PCI tree for ports that were laid out without one. Each GPU gets a PCIe switch, and shares it
// with the RDMA devices listed for it. Other devices are put on root ports of their own. Gives the
// GPUs' addresses, which are made up unless `gpu_addresses` has one for each GPU.
std::vector<std::string> lay_out_pci_tree(
    const fs::path& root, const std::vector<std::vector<std::string>>& devices_by_gpu,
    std::vector<std::string> gpu_addresses = {});

enum class PciView : std::uint8_t {
  // sysfs shows the switches, as on bare metal.
  nested,
  // As in a VM: sysfs shows no switch, and etc/nccl.conf names the XML as NCCL_TOPO_FILE.
  flat,
};

// The GPUs and NICs of an NCCL topology file, with every port up. Gives the GPUs' addresses in the
// file's order. NICs that the file does not name are called mlx5_ib0, mlx5_ib1 and so on, or
// rdmap0, rdmap1 if they are EFA devices.
std::vector<std::string> lay_out_nccl_topology(const fs::path& root, const std::string& xml,
                                               PciView view);

}  // namespace fabricbench
