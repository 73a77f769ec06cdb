#include "agent/rails/host_ports.h"

#include <algorithm>
#include <fstream>
#include <map>

#include "common/text.h"
#include "common/units.h"
#include "domain/inventory_terms.h"

namespace fabricbench {
namespace {

// The speed of the bridge to an HGX B200's NVSwitches.
constexpr double kBridgeGbitPerS = 100;

std::string card_id_of(const fs::path& folder, const pb::Nic& nic) {
  if (nic.has_pci_address()) {
    return pci_slot(nic.pci_address());
  }
  const std::string guid = read_attribute(folder / "sys_image_guid").value_or("");
  return guid.find_first_not_of("0:") != std::string::npos ? guid : folder.filename().string();
}

}  // namespace

// A B200's bridge to its NVSwitches is a ConnectX-7 like its rails, and differs only in this field.
bool is_marked_as_switch_manager(const fs::path& function) {
  std::string data(kKiB, '\0');
  std::ifstream(function / "vpd", std::ios::binary)
      .read(data.data(), static_cast<std::streamsize>(data.size()));
  return data.find("SW_MNG") != std::string::npos;
}

std::vector<HostPort> read_host_ports(const fs::path& host_root, const pb::Inventory& inventory,
                                      const PciTree& tree) {
  std::vector<HostPort> ports;
  for (const pb::Nic& nic : inventory.nics()) {
    if (!is_rdma(nic)) {
      continue;
    }
    const auto name = split(nic.name(), ":");
    const fs::path folder = host_root / "sys/class/infiniband" / name.front();
    std::error_code ignored;
    const auto is_visible = [&](const std::string& file) {
      return fs::exists(host_root / "dev/infiniband" / file, ignored);
    };
    HostPort& port = ports.emplace_back();
    port.nic = nic;
    port.device = name.front();
    port.number = to_integer(name.back()).value_or(1);
    port.card_id = card_id_of(folder, nic);
    port.physical_function = fs::read_symlink(folder / "device/physfn", ignored).filename();
    port.has_device_file =
        std::ranges::any_of(list_directory(folder / "device/infiniband_verbs"), is_visible);
    port.manages_nvswitches = port.is_infiniband() && port.gbit_per_s() <= kBridgeGbitPerS &&
                              is_marked_as_switch_manager(folder / "device");
    port.position = tree.position_behind(folder / "device");
  }
  return ports;
}

std::optional<double> rated_gbit_per_s(const std::string& card) {
  // "MT" and the PCI device id in decimal. A virtual function's id follows its card's.
  static const std::map<std::string, double> kRatings = {
      {"MT4099", 56},   {"MT4103", 56},   // ConnectX-3 and 3 Pro
      {"MT4115", 100},  {"MT4116", 100},  // ConnectX-4
      {"MT4117", 50},   {"MT4118", 50},   // ConnectX-4 Lx
      {"MT4119", 100},  {"MT4120", 100},  // ConnectX-5
      {"MT4121", 100},  {"MT4122", 100},  // ConnectX-5 Ex
      {"MT4123", 200},  {"MT4124", 200},  // ConnectX-6
      {"MT4125", 100},  {"MT4127", 50},   // ConnectX-6 Dx with two ports, and Lx
      {"MT4129", 400},  {"MT4131", 800},  // ConnectX-7 and 8
      {"MT41686", 200}, {"MT41692", 400}  // BlueField-2 and 3
  };
  return lookup(kRatings, card);
}

}  // namespace fabricbench
