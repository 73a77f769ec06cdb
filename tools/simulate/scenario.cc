#include "tools/simulate/scenario.h"

#include <algorithm>
#include <filesystem>

#include "common/host_list.h"
#include "common/text.h"
#include "common/units.h"
#include "common/yaml/yaml_node.h"
#include "domain/topology/topology.h"

namespace fabricbench {
namespace {

constexpr int kMaxSimulatedPorts = 1 << 17;
constexpr size_t kMaxPlantedFaults = 1000;

using Keys = std::map<std::string, YamlNode>;

// The position of the node's text among `choices`.
size_t read_choice(const YamlNode& node, const std::vector<std::string>& choices) {
  const auto found = std::ranges::find(choices, to_lower(node.text()));
  if (found == choices.end()) {
    node.refuse(unknown_name("value", node.text(), choices));
  }
  return found - choices.begin();
}

int read_node(const YamlNode& node, const Scenario& scenario) {
  const std::string name = to_lower(node.text());
  const auto number = to_integer(name.substr(name.starts_with('n') ? 1 : 0)).value_or(0);
  if (number < 1 || number > scenario.nodes) {
    node.refuse(fmt::format("'{}' is not one of n[1-{}]", node.text(), scenario.nodes));
  }
  return static_cast<int>(number - 1);
}

SwitchPlace read_place(const YamlNode& node, const Scenario& scenario, int highest_level) {
  std::vector<std::string> names;
  for (int level = 0; level <= highest_level; ++level) {
    for (int index = 0; index < scenario.switch_count(level); ++index) {
      names.push_back(scenario.switch_name({level, index}));
      if (names.back() == to_lower(node.text())) {
        return {level, index};
      }
    }
  }
  if (names.empty()) {
    node.refuse("a cluster with one leaf has no uplink");
  }
  node.refuse(fmt::format("there is no such switch '{}' among {}{}", node.text(),
                          compress_host_list(names), did_you_mean(node.text(), names)));
}

struct FaultKeys {
  std::vector<std::string> required;
  std::vector<std::string> optional;
};

FaultKeys keys_of(pb::FindingKind kind) {
  switch (kind) {
    case pb::FINDING_KIND_NIC:
      return {{"node", "rail"}, {"direction"}};
    case pb::FINDING_KIND_GPU_LINK:
      return {{"node", "rail"}, {}};
    case pb::FINDING_KIND_NODE:
      return {{"node"}, {}};
    case pb::FINDING_KIND_SWITCH:
      return {{"switch"}, {"rail"}};
    case pb::FINDING_KIND_UPLINK:
      return {{"switch"}, {"rail", "under_load"}};
    case pb::FINDING_KIND_RAIL:
      return {{"rail"}, {}};
    default:
      return {{"node", "peer"}, {"rail"}};
  }
}

PlantedFault read_fault(const YamlNode& node, const Scenario& scenario) {
  const std::vector<std::string> kinds = {"nic",    "gpu_link", "node", "switch",
                                          "uplink", "rail",     "path"};
  const auto kind = lookup(node.entries({"kind", "loss", "active", "node", "peer", "switch", "rail",
                                         "direction", "under_load"}),
                           "kind");
  if (!kind) {
    node.refuse("each needs a kind: " + join(kinds, ", "));
  }
  PlantedFault fault{.kind = parse_enum<pb::FindingKind>(kinds[read_choice(*kind, kinds)], "kind")};
  FaultKeys wanted = keys_of(fault.kind);
  wanted.required.emplace_back("loss");
  wanted.optional.insert(wanted.optional.end(), {"kind", "active"});
  wanted.optional.insert(wanted.optional.end(), wanted.required.begin(), wanted.required.end());
  const Keys keys = node.entries(wanted.optional);
  if (!std::ranges::all_of(wanted.required, [&](const auto& key) { return keys.contains(key); })) {
    node.refuse(fmt::format("a {} fault needs {}", kind->text(), join(wanted.required, ", ")));
  }
  for (const auto& [key, value] : keys) {
    if (key == "loss") {
      fault.loss = value.share();
    } else if (key == "active") {
      fault.active = value.share();
    } else if (key == "node") {
      fault.node = read_node(value, scenario);
    } else if (key == "peer") {
      fault.peer = read_node(value, scenario);
    } else if (key == "switch") {
      // The top switch has no uplink.
      const bool is_uplink = fault.kind == pb::FINDING_KIND_UPLINK;
      fault.place = read_place(value, scenario, scenario.top_level() - (is_uplink ? 1 : 0));
    } else if (key == "rail") {
      fault.rail = static_cast<int>(value.integer(0, scenario.rails - 1));
    } else if (key == "direction") {
      fault.direction = static_cast<Direction>(read_choice(value, {"both", "send", "receive"}));
    } else if (key == "under_load") {
      fault.under_load = value.flag();
    }
  }
  if (keys.contains("peer") && fault.peer == fault.node) {
    node.refuse("a path needs two different nodes");
  }
  return fault;
}

void read_setting(const std::string& key, const YamlNode& value, Scenario& scenario) {
  const auto whole = [&](int least, int most) {
    return static_cast<int>(value.integer(least, most));
  };
  if (key == "name") {
    scenario.name = join(words(printable(value.text().substr(0, 200))), " ");
  } else if (key == "nodes") {
    scenario.nodes = whole(2, kMaxSimulatedPorts / 2);
  } else if (key == "rails") {
    scenario.rails = whole(1, kMaxRails);
  } else if (key == "nodes_per_leaf") {
    scenario.nodes_per_leaf = whole(1, kMaxSimulatedPorts);
  } else if (key == "leaves_per_pod") {
    scenario.leaves_per_pod = whole(2, 4096);
  } else if (key == "layout") {
    scenario.rail_optimised =
        read_choice(value, {"fat_tree", "rail_optimised", "rail_optimized"}) > 0;
  } else if (key == "oversubscription") {
    scenario.oversubscription = value.number(1, 16);
  } else if (key == "link_gbit_per_s") {
    scenario.link_gbit_per_s = value.number(0.001, 1e5);
  } else if (key == "noise") {
    scenario.noise = value.share();
  } else if (key == "outliers") {
    scenario.outliers = value.share();
  } else if (key == "longer_path_loss") {
    scenario.longer_path_loss = std::min(0.99, value.share());
  } else if (key == "topology") {
    scenario.topology = static_cast<Disclosure>(read_choice(value, {"none", "switches", "full"}));
  } else if (key == "seed") {
    scenario.seed = static_cast<std::uint32_t>(value.integer(0, UINT32_MAX));
  }
}

}  // namespace

int Scenario::top_level() const {
  if (nodes <= nodes_per_leaf) {
    return 0;
  }
  return leaves_per_pod > 0 && nodes > nodes_per_leaf * leaves_per_pod ? 2 : 1;
}

int Scenario::nodes_per_switch(int level) const {
  if (level == top_level()) {
    return nodes;
  }
  return level == 0 ? nodes_per_leaf : nodes_per_leaf * leaves_per_pod;
}

int Scenario::nodes_beneath(const SwitchPlace& place) const {
  const int size = nodes_per_switch(place.level);
  return std::min(size, nodes - (place.index * size));
}

std::string Scenario::switch_name(const SwitchPlace& place) const {
  if (place.level > 0 && place.level == top_level()) {
    return place.level == 1 ? "spine" : "core";
  }
  return fmt::format("{}{}", place.level == 0 ? "leaf" : "spine", place.index + 1);
}

Scenario parse_scenario(const std::string& file_name, const std::string& yaml) {
  const YamlNode root = YamlNode::parse(file_name, yaml);
  const Keys keys = root.entries({"name", "nodes", "rails", "nodes_per_leaf", "leaves_per_pod",
                                  "layout", "oversubscription", "link_gbit_per_s", "noise",
                                  "outliers", "longer_path_loss", "topology", "seed", "faults"});
  Scenario scenario{.name = printable(std::filesystem::path(file_name).stem().string())};
  for (const auto& [key, value] : keys) {
    read_setting(key, value, scenario);
  }
  if (scenario.nodes * scenario.rails > kMaxSimulatedPorts) {
    root.refuse(fmt::format("nodes times rails may be at most {}", kMaxSimulatedPorts));
  }
  const auto faults = lookup(keys, "faults");
  if (!faults) {
    return scenario;
  }
  for (const YamlNode& fault : faults->items()) {
    if (scenario.faults.size() == kMaxPlantedFaults) {
      fault.refuse(fmt::format("there may be at most {}", kMaxPlantedFaults));
    }
    scenario.faults.push_back(read_fault(fault, scenario));
  }
  return scenario;
}

}  // namespace fabricbench
