#include "agent/rails/rail_ends.h"

#include <ifaddrs.h>
#include <netinet/in.h>

#include <bit>
#include <memory>

#include "agent/rails/network.h"
#include "common/error.h"
#include "common/process/subprocess.h"
#include "common/text.h"
#include "domain/flows.h"
#include "domain/inventory_terms.h"

namespace fabricbench {
namespace {

constexpr double kLldpPatienceS = 3;
constexpr size_t kLongestLldpValue = 200;

Address address_in(const sockaddr* address) {
  return ntohl(reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr);
}

// The first IPv4 address of each interface, as in 10.78.1.3/24.
std::map<std::string, std::string> addresses_by_interface() {
  ifaddrs* entries = nullptr;
  if (::getifaddrs(&entries) != 0) {
    return {};
  }
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(entries, freeifaddrs);
  std::map<std::string, std::string> addresses;
  for (const ifaddrs* entry = entries; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr != nullptr && entry->ifa_addr->sa_family == AF_INET) {
      addresses.try_emplace(entry->ifa_name,
                            fmt::format("{}/{}", format_address(address_in(entry->ifa_addr)),
                                        std::popcount(address_in(entry->ifa_netmask))));
    }
  }
  return addresses;
}

// Of a RoCE port's interfaces, which are its own and its VLANs', the first that has an address.
std::optional<std::string> netdev_of_port(const fs::path& host_root, const std::string& port,
                                          const std::map<std::string, std::string>& addresses) {
  const auto names = split(port, ":");
  const fs::path folder = host_root / "sys/class/infiniband" / names.front() / "ports" /
                          names.back() / "gid_attrs/ndevs";
  constexpr int kGidsSearched = 16;
  for (int gid = 0; gid < kGidsSearched; ++gid) {
    auto netdev = read_attribute(folder / std::to_string(gid));
    if (netdev && addresses.contains(*netdev)) {
      return netdev;
    }
  }
  return std::nullopt;
}

std::map<std::string, pb::CableEnd> ask_lldpd() {
  try {
    const ToolResult result = run_tool({"lldpctl", "-f", "keyvalue"}, kLldpPatienceS);
    return parse_lldp_neighbours(result.succeeded() ? result.output : "");
  } catch (const Error&) {
    // It is not installed.
    return {};
  }
}

}  // namespace

std::map<std::string, pb::CableEnd> parse_lldp_neighbours(const std::string& text) {
  // An interface's name may have dots, as in "lldp.eth0.100.chassis.name=leaf1".
  std::map<std::string, std::multimap<std::string, std::string>> facts_by_interface;
  for (const std::string& line : split(text, "\n")) {
    const std::string key = line.substr(0, line.find('='));
    for (const std::string fact :
         {".rid", ".chassis.name", ".chassis.mac", ".port.ifname", ".port.local", ".port.descr"}) {
      const std::string prefix = "lldp.";
      if (key.size() < line.size() && key.starts_with(prefix) && key.ends_with(fact) &&
          key.size() > prefix.size() + fact.size()) {
        facts_by_interface[key.substr(prefix.size(), key.size() - prefix.size() - fact.size())]
            .emplace(fact, printable(line.substr(key.size() + 1, kLongestLldpValue)));
      }
    }
  }
  std::map<std::string, pb::CableEnd> neighbours;
  for (const auto& entry : facts_by_interface) {
    const auto first_of = [&](std::initializer_list<const char*> keys) {
      std::optional<std::string> value;
      for (const char* key : keys) {
        value = value ? value : lookup(entry.second, key);
      }
      return value;
    };
    const auto device = first_of({".chassis.name", ".chassis.mac"});
    if (!device || entry.second.count(".rid") > 1) {
      continue;
    }
    neighbours[entry.first].set_device(*device);
    if (const auto port = first_of({".port.ifname", ".port.descr", ".port.local"})) {
      neighbours[entry.first].set_port(*port);
    }
  }
  return neighbours;
}

void describe_rail_ends(const fs::path& host_root, pb::Inventory& inventory) {
  const auto addresses = addresses_by_interface();
  std::optional<std::map<std::string, pb::CableEnd>> neighbours;
  for (pb::Rail& rail : *inventory.mutable_rails()) {
    const auto netdev = is_rdma_port(inventory, rail.interface())
                            ? netdev_of_port(host_root, rail.interface(), addresses)
                            : rail.interface();
    if (!netdev || !addresses.contains(*netdev)) {
      continue;
    }
    rail.set_netdev(*netdev);
    rail.set_address(addresses.at(*netdev));
    if (!neighbours) {
      neighbours = ask_lldpd();
    }
    if (const auto neighbour = lookup(*neighbours, *netdev)) {
      *rail.mutable_switch_port() = *neighbour;
    }
  }
}

}  // namespace fabricbench
