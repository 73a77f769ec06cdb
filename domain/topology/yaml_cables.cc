#include "domain/topology/yaml_cables.h"

#include <map>
#include <set>

#include "common/host_list.h"
#include "common/text.h"
#include "domain/flows.h"

namespace fabricbench {
namespace {

using Keys = std::map<std::string, YamlNode>;

// "leaf1:swp2", or "n1:mlx5_0:1" for a port whose own name has a colon.
pb::CableEnd read_end(const Keys& keys, const std::string& side) {
  const YamlNode& place = keys.at(side);
  const std::string text = printable(place.text());
  const size_t colon = text.find(':');
  pb::CableEnd end;
  end.set_device(trim(text.substr(0, colon)));
  end.set_port(colon == std::string::npos ? "" : trim(text.substr(colon + 1)));
  if (end.device().empty() || end.port().empty()) {
    place.refuse(fmt::format("'{}' is not DEVICE:PORT, such as leaf1:swp2", text));
  }
  if (const auto given = lookup(keys, side + "_address")) {
    // Switches show an address with its prefix.
    const Address address = parse_address(split(given->text(), "/").front());
    if (address == kNoAddress) {
      given->refuse(fmt::format("'{}' is not an IPv4 address", printable(given->text())));
    }
    end.set_address(format_address(address));
  }
  return end;
}

std::string place_of(const pb::CableEnd& end) { return end.device() + ":" + end.port(); }

class CableList {
 public:
  explicit CableList(pb::Topology& topology) : topology_(topology) {}

  void add(const YamlNode& item) {
    const Keys keys = item.entries({"from", "to", "from_address", "to_address", "gbit_per_s"});
    if (!keys.contains("from") || !keys.contains("to")) {
      item.refuse("each needs a from and a to, such as leaf1:swp2");
    }
    const pb::CableEnd from = read_end(keys, "from");
    const pb::CableEnd to = read_end(keys, "to");
    if (from.device() == to.device()) {
      item.refuse("both of its ends are on " + from.device());
    }
    pb::Cable& cable = cable_between(item, from, to);
    for (pb::CableEnd& end : *cable.mutable_ends()) {
      add_address(item, place_of(end) == place_of(from) ? from : to, end);
    }
    if (const auto speed = lookup(keys, "gbit_per_s")) {
      cable.set_gbit_per_s(speed->number(0.001, 1e5));
    } else if (!cable.has_gbit_per_s() && topology_.has_link_gbit_per_s()) {
      cable.set_gbit_per_s(topology_.link_gbit_per_s());
    }
  }

 private:
  pb::Cable& cable_between(const YamlNode& item, const pb::CableEnd& from, const pb::CableEnd& to) {
    const auto at_from = lookup(by_place_, place_of(from));
    const auto at_to = lookup(by_place_, place_of(to));
    if (at_from != at_to) {
      item.refuse(place_of(at_from ? from : to) + " has another cable already");
    }
    if (at_from) {
      return **at_from;
    }
    pb::Cable& cable = *topology_.add_cables();
    for (const pb::CableEnd* end : {&from, &to}) {
      (*cable.add_ends() = *end).clear_address();
      by_place_[place_of(*end)] = &cable;
    }
    return cable;
  }

  // A switch may have one address for all of its ports.
  void add_address(const YamlNode& item, const pb::CableEnd& given, pb::CableEnd& end) {
    if (!given.has_address()) {
      return;
    }
    const std::string& owner = owners_.try_emplace(given.address(), end.device()).first->second;
    if (owner != end.device()) {
      item.refuse(fmt::format("{} is an address of {} already", given.address(), owner));
    }
    if (end.has_address() && end.address() != given.address()) {
      item.refuse(fmt::format("{} has the address {} already", place_of(end), end.address()));
    }
    end.set_address(given.address());
  }

  pb::Topology& topology_;
  std::map<std::string, pb::Cable*> by_place_;
  std::map<std::string, std::string> owners_;
};

}  // namespace

void read_cables(const YamlNode& list, pb::Topology& topology) {
  CableList cables(topology);
  for (const YamlNode& item : list.items()) {
    cables.add(item);
  }
}

void derive_switches_from_cables(pb::Topology& topology) {
  using Names = std::set<std::string, NaturalOrder>;
  std::map<std::string, Names> neighbours;
  for (const pb::Cable& cable : topology.cables()) {
    neighbours[cable.ends(0).device()].insert(cable.ends(1).device());
    neighbours[cable.ends(1).device()].insert(cable.ends(0).device());
  }
  Names level;
  for (const pb::TopologyNode& node : topology.nodes()) {
    level.insert(node.name());
  }
  Names placed = level;
  for (bool is_nodes = true; !level.empty(); is_nodes = false) {
    std::map<std::string, Names, NaturalOrder> children;
    for (const std::string& child : level) {
      for (const std::string& parent : neighbours[child]) {
        if (!placed.contains(parent)) {
          children[parent].insert(child);
        }
      }
    }
    level.clear();
    for (const auto& [name, beneath] : children) {
      pb::Switch& entry = *topology.add_switches();
      entry.set_name(name);
      (is_nodes ? entry.mutable_nodes() : entry.mutable_switches())
          ->Add(beneath.begin(), beneath.end());
      level.insert(name);
      placed.insert(name);
    }
  }
}

}  // namespace fabricbench
