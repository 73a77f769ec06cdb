#include "agent/rails/rail_ends.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netinet/in.h>

#include <algorithm>
#include <bit>
#include <memory>

#include "agent/rails/network.h"
#include "common/error.h"
#include "common/process/subprocess.h"
#include "common/text.h"
#include "common/units.h"
#include "domain/flows.h"
#include "domain/inventory_terms.h"

namespace fabricbench {
namespace {

constexpr double kLldpPatienceS = 3;
constexpr size_t kLongestLldpValue = 200;

Address address_in(const sockaddr* address) {
  return ntohl(reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr);
}

InterfaceAddresses addresses_of_host() {
  ifaddrs* entries = nullptr;
  if (::getifaddrs(&entries) != 0) {
    return {};
  }
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(entries, freeifaddrs);
  InterfaceAddresses addresses;
  for (const ifaddrs* entry = entries; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr != nullptr && entry->ifa_addr->sa_family == AF_INET) {
      addresses.push_back({.netdev = entry->ifa_name,
                           .address = address_in(entry->ifa_addr),
                           .prefix_bits = std::popcount(address_in(entry->ifa_netmask))});
    }
  }
  return addresses;
}

// kNoAddress unless the GID maps an IPv4 address.
Address address_in_gid(const std::string& text) {
  in6_addr gid{};
  if (::inet_pton(AF_INET6, text.c_str(), &gid) != 1 || !IN6_IS_ADDR_V4MAPPED(&gid)) {
    return kNoAddress;
  }
  return ntohl(gid.s6_addr32[3]);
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

std::optional<NetdevAddress> address_of_roce_port(const fs::path& folder,
                                                  std::optional<std::uint64_t> gid_index,
                                                  const InterfaceAddresses& addresses) {
  constexpr std::uint64_t kGidsSearched = 16;
  constexpr Address kLinkLocalNetwork = 0xa9fe;
  std::optional<NetdevAddress> found;
  for (std::uint64_t gid = gid_index.value_or(0);
       gid < (gid_index ? *gid_index + 1 : kGidsSearched); ++gid) {
    const Address address =
        address_in_gid(read_attribute(folder / "gids" / std::to_string(gid)).value_or(""));
    const auto own = std::ranges::find(addresses, address, &NetdevAddress::address);
    if (own != addresses.end() && (!found || found->address >> 16U == kLinkLocalNetwork)) {
      found = *own;
    }
  }
  return found;
}

void describe_rail_ends(const fs::path& host_root, pb::Inventory& inventory) {
  const InterfaceAddresses addresses = addresses_of_host();
  const auto gid_index =
      to_count(lookup(inventory.environment(), "NCCL_IB_GID_INDEX").value_or(""));
  std::optional<std::map<std::string, pb::CableEnd>> neighbours;
  for (pb::Rail& rail : *inventory.mutable_rails()) {
    std::optional<NetdevAddress> own;
    if (is_rdma_port(inventory, rail.interface())) {
      const auto names = split(rail.interface(), ":");
      own = address_of_roce_port(
          host_root / "sys/class/infiniband" / names.front() / "ports" / names.back(), gid_index,
          addresses);
    } else if (const auto first =
                   std::ranges::find(addresses, rail.interface(), &NetdevAddress::netdev);
               first != addresses.end()) {
      own = *first;
    }
    if (!own) {
      continue;
    }
    rail.set_netdev(own->netdev);
    rail.set_address(fmt::format("{}/{}", format_address(own->address), own->prefix_bits));
    if (!neighbours) {
      neighbours = ask_lldpd();
    }
    if (const auto neighbour = lookup(*neighbours, own->netdev)) {
      *rail.mutable_switch_port() = *neighbour;
    }
  }
}

}  // namespace fabricbench
