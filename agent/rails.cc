#include "agent/rails.h"

#include <algorithm>
#include <map>

#include "agent/network.h"
#include "common/text.h"

namespace fabricbench {
namespace {

std::vector<std::string> rail_interfaces(const pb::Inventory& inventory,
                                         const std::optional<std::string>& toward_controller) {
  if (!inventory.interfaces().empty()) {
    return to_vector(inventory.interfaces());
  }
  std::vector<std::string> ports;
  bool any_up = false;
  for (const pb::Nic& nic : inventory.nics()) {
    if (is_rdma(nic)) {
      ports.push_back(nic.name());
      any_up |= nic.up();
    }
  }
  return any_up ? ports : std::vector{toward_controller.value_or("lo")};
}

// sysfs nests devices as the PCIe tree does, so two that share more of their path are closer.
std::ptrdiff_t shared_depth(const fs::path& one, const fs::path& other) {
  std::error_code ignored;
  const fs::path a = fs::canonical(one, ignored);
  const fs::path b = fs::canonical(other, ignored);
  return std::distance(a.begin(), std::ranges::mismatch(a, b).in1);
}

// Of equally near GPUs, the one with the fewest rails so far.
const pb::Gpu& nearest_gpu(const fs::path& root, const pb::Inventory& inventory,
                           const std::string& interface,
                           std::map<std::uint32_t, int>& rails_by_gpu) {
  const pb::Nic nic = find_nic(inventory, interface).value_or(pb::Nic());
  const fs::path device = root / (is_rdma(nic) ? "sys/class/infiniband" : "sys/class/net") /
                          split(interface, ":").front() / "device";
  return *std::ranges::max_element(inventory.gpus(), {}, [&](const pb::Gpu& gpu) {
    return std::tuple(shared_depth(device, root / "sys/bus/pci/devices" / gpu.pci_address()),
                      nic.has_numa_node() && nic.numa_node() == gpu.numa_node(),
                      -rails_by_gpu[gpu.index()]);
  });
}

}  // namespace

std::vector<pb::Rail> find_rails(const AgentOptions& options, const pb::Inventory& inventory) {
  const auto toward_controller = default_interface(options.controller);
  std::map<std::uint32_t, int> rails_by_gpu;
  std::vector<pb::Rail> rails;
  for (const std::string& name : rail_interfaces(inventory, toward_controller)) {
    pb::Rail& rail = rails.emplace_back();
    rail.set_interface(printable(name));
    rail.set_carries_control(!options.controller.is_unix_socket() && toward_controller == name);
    if (!inventory.gpus().empty()) {
      rail.set_gpu(nearest_gpu(options.host_root, inventory, name, rails_by_gpu).index());
      ++rails_by_gpu[rail.gpu()];
    }
  }
  return rails;
}

}  // namespace fabricbench
