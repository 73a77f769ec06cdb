#include "agent/rails/portless_cards.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "agent/rails/host_ports.h"
#include "agent/rails/rail_choice.h"
#include "common/text.h"
#include "domain/inventory_terms.h"

namespace fabricbench {
namespace {

// The physical InfiniBand functions that are the host's to use.
std::vector<std::string> infiniband_functions(const fs::path& devices,
                                              const std::vector<PciFunction>& functions) {
  std::vector<std::string> addresses;
  for (const PciFunction& function : functions) {
    const fs::path folder = devices / function.address;
    std::error_code ignored;
    if (function.class_code.starts_with("0x0207") && !fs::is_symlink(folder / "physfn", ignored) &&
        fs::read_symlink(folder / "driver", ignored).filename().string().find("vfio") ==
            std::string::npos) {
      addresses.push_back(function.address);
    }
  }
  return addresses;
}

// The functions that have a port, or whose virtual function has one.
std::set<std::string> functions_with_ports(const fs::path& devices,
                                           const pb::Inventory& inventory) {
  std::set<std::string> addresses;
  for (const pb::Nic& nic : inventory.nics()) {
    if (is_rdma(nic) && nic.has_pci_address()) {
      std::error_code ignored;
      addresses.insert(nic.pci_address());
      addresses.insert(
          fs::read_symlink(devices / nic.pci_address() / "physfn", ignored).filename().string());
    }
  }
  return addresses;
}

}  // namespace

void list_portless_cards(const fs::path& host_root, const std::vector<PciFunction>& functions,
                         pb::Inventory& inventory) {
  // A port of unknown address may be any card's.
  if (std::ranges::any_of(inventory.nics(), [](const pb::Nic& nic) {
        return nic.kind() == "infiniband" && !nic.has_pci_address();
      })) {
    return;
  }
  const fs::path devices = host_root / "sys/bus/pci/devices";
  const std::vector<std::string> addresses = infiniband_functions(devices, functions);
  const std::set<std::string> served = functions_with_ports(devices, inventory);
  const bool has_gpus = !inventory.gpus().empty() || std::ranges::any_of(functions, is_nvidia_gpu);
  for (const std::string& address : addresses) {
    const fs::path folder = devices / address;
    std::error_code ignored;
    // A pod sees the host's PCI devices, and only the RDMA devices that it was given.
    const bool is_hidden = fs::exists(folder / "infiniband", ignored) ||
                           fs::exists(folder / "infiniband_verbs", ignored);
    const bool is_on_a_bridge_card =
        has_gpus && std::cmp_equal(std::ranges::count(addresses, pci_slot(address), pci_slot),
                                   kSwitchManagementPorts);
    if (served.contains(address) || (is_hidden && !served.empty()) || is_on_a_bridge_card ||
        is_marked_as_switch_manager(folder)) {
      continue;
    }
    pb::LeftOutPort& entry = *inventory.add_left_out_ports();
    entry.set_name(printable(address));
    entry.set_reason(is_hidden
                         ? "it is an InfiniBand card whose RDMA device is hidden from the agent"
                         : "it is an InfiniBand card with no RDMA device, so its driver is not "
                           "loaded or has failed");
  }
}

}  // namespace fabricbench
