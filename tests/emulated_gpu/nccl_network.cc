#include "tests/emulated_gpu/nccl_network.h"

#include <algorithm>
#include <map>
#include <optional>
#include <pugixml.hpp>
#include <tuple>

#include "common/files.h"
#include "common/text.h"
#include "common/units.h"
#include "tests/emulated_gpu/gpu_model.h"
#include "tests/emulated_gpu/node_file.h"

namespace fabricbench::emulated {
namespace {

// NCCL gets 46 to 48 GB/s through a port of 400 Gbit/s (nccl-tests issue 290).
constexpr double kPortGbPerGbit = 47.0 / 400;

// What lies between two PCI devices. NCCL calls these PIX or PXB, PHB and SYS.
enum class Distance : std::uint8_t { pci_switches, one_cpu, two_cpus };

struct PciPlace {
  std::string numa_node;
  // From the top down.
  std::vector<std::string> bridges;
};

// A list is "[^][=]name[:port],...". Without "=" a name is a prefix, and "^" reverses the list.
bool is_allowed(std::string list, const std::string& device, const std::string& port) {
  const bool excludes = list.starts_with('^');
  list.erase(0, excludes ? 1 : 0);
  const bool is_exact = list.starts_with('=');
  list.erase(0, is_exact ? 1 : 0);
  const auto matches = [&](const std::string& entry) {
    const auto parts = split(entry, ":");
    return !entry.empty() && (is_exact ? device == parts[0] : device.starts_with(parts[0])) &&
           (parts.size() == 1 || parts[1] == port);
  };
  return (list.empty() || std::ranges::any_of(split(list, ","), matches)) != excludes;
}

std::optional<PciPlace> place_in_topology_file(const std::string& address) {
  static const pugi::xml_document topology = [] {
    const std::string named = nccl_setting("NCCL_TOPO_FILE");
    const fs::path file = named.empty() ? "/var/run/nvidia-topologyd/virtualTopology.xml" : named;
    pugi::xml_document document;
    if (!document.load_file((host_root() / file.relative_path()).c_str()) && !named.empty()) {
      document.load_file(file.c_str());
    }
    return document;
  }();
  const pugi::xml_node device = topology.find_node([&](const pugi::xml_node& element) {
    return to_lower(element.attribute("busid").value()) == address;
  });
  if (device.empty()) {
    return std::nullopt;
  }
  PciPlace place;
  pugi::xml_node above = device.parent();
  for (; std::string_view(above.name()) == "pci"; above = above.parent()) {
    place.bridges.insert(place.bridges.begin(), above.attribute("busid").value());
  }
  place.numa_node = above.attribute("numaid").value();
  return place;
}

// `link` leads to the device's folder in sysfs. The topology file has the last word.
std::optional<PciPlace> place_of(const fs::path& link) {
  std::error_code missing;
  const fs::path folder = fs::canonical(link, missing);
  if (missing) {
    return std::nullopt;
  }
  if (auto listed = place_in_topology_file(folder.filename())) {
    return listed;
  }
  PciPlace place{.numa_node = read_attribute(folder / "numa_node").value_or("")};
  // A root bus, as in pci0000:00, has one colon.
  for (fs::path above = folder.parent_path();
       std::ranges::count(above.filename().string(), ':') == 2; above = above.parent_path()) {
    place.bridges.insert(place.bridges.begin(), above.filename());
  }
  return place;
}

// The number of shared bridges is negated, so that the least of these pairs is the nearest.
std::pair<Distance, std::ptrdiff_t> distance_between(int gpu, const NcclPort& port) {
  const auto own = place_of(host_root() / "sys/bus/pci/devices" / gpu_pci_address(gpu));
  const auto other =
      place_of(host_root() / "sys/class/infiniband" / split(port.name, ":").front() / "device");
  // A test that lays out no PCI tree means a well-built node.
  if (!own || !other) {
    return {Distance::pci_switches, 0};
  }
  const auto shared =
      std::ranges::mismatch(own->bridges, other->bridges).in1 - own->bridges.begin();
  if (shared > 0) {
    return {Distance::pci_switches, -shared};
  }
  return {own->numa_node == other->numa_node ? Distance::one_cpu : Distance::two_cpus, 0};
}

bool allows_gpudirect(int gpu, Distance distance) {
  const std::string level = nccl_setting("NCCL_NET_GDR_LEVEL");
  if (!node().value("gpudirect", true) || level == "LOC" || level == "0") {
    return false;
  }
  // A Grace CPU passes a NIC's traffic on over C2C.
  const bool over_c2c = model_of(gpu).c2c_gb_per_s > 0 && nccl_number("NCCL_NET_GDR_C2C", 1) != 0;
  return distance == Distance::pci_switches || level == "SYS" ||
         (distance == Distance::one_cpu && (over_c2c || level == "PHB"));
}

// As the port reports it, which a planted loss does not change.
double rated_gbit_per_s(const std::string& name) {
  const auto parts = split(name, ":");
  const auto rate =
      read_attribute(host_root() / "sys/class/infiniband" / parts[0] / "ports" / parts[1] / "rate");
  return std::stod(rate.value_or("0"));
}

}  // namespace

std::string nccl_setting(const char* name) {
  std::string value = variable(name);
  const std::string start = std::string(name) + "=";
  for (const auto& line : split(read_attribute(host_root() / "etc/nccl.conf").value_or(""), "\n")) {
    if (value.empty() && line.starts_with(start)) {
      value = line.substr(start.size());
    }
  }
  return value;
}

int nccl_number(const char* name, int unset) {
  return static_cast<int>(to_integer(nccl_setting(name)).value_or(unset));
}

std::vector<NcclPort> usable_ports() {
  if (!node().value("verbs", true) || nccl_number("NCCL_IB_DISABLE", 0) != 0 ||
      nccl_setting("NCCL_NET") == "Socket") {
    return {};
  }
  const auto shares = node().value("port_shares", nlohmann::json::object());
  const std::string list = nccl_setting("NCCL_IB_HCA");
  const fs::path devices = host_root() / "sys/class/infiniband";
  std::vector<NcclPort> ports;
  for (const std::string& device : list_directory(devices)) {
    for (const std::string& number : list_directory(devices / device / "ports")) {
      const fs::path folder = devices / device / "ports" / number;
      if (read_attribute(folder / "state") == "4: ACTIVE" && is_allowed(list, device, number)) {
        const std::string name = join({device, number}, ":");
        ports.push_back(
            {.name = name,
             .is_roce = read_attribute(folder / "link_layer") == "Ethernet",
             .gb_per_s = rated_gbit_per_s(name) * kPortGbPerGbit * shares.value(name, 1.0)});
      }
    }
  }
  return ports;
}

NearestPorts nearest_ports(int gpu) {
  std::map<std::tuple<Distance, double, std::ptrdiff_t>, std::vector<NcclPort>> by_preference;
  for (const NcclPort& port : usable_ports()) {
    const auto [distance, depth] = distance_between(gpu, port);
    by_preference[{distance, -rated_gbit_per_s(port.name), depth}].push_back(port);
  }
  if (by_preference.empty()) {
    return {};
  }
  const auto& [preference, ports] = *by_preference.begin();
  return {.ports = ports, .has_gpudirect = allows_gpudirect(gpu, std::get<Distance>(preference))};
}

}  // namespace fabricbench::emulated
