#include "controller/history/part_state.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "common/statistics.h"
#include "domain/device_name.h"
#include "domain/inventory_terms.h"
#include "engine/analysis/causes.h"
#include "engine/fabric/rail_matching.h"

namespace fabricbench {
namespace {

constexpr auto kGpuCount = pb::FIGURE_KIND_GPU_COUNT;
constexpr auto kRailsUp = pb::FIGURE_KIND_RAIL_PORTS_UP_COUNT;
constexpr auto kRdmaPortsUp = pb::FIGURE_KIND_RDMA_PORTS_UP_COUNT;
constexpr auto kRegisteredGpus = pb::FIGURE_KIND_GPUS_IN_NVLINK_FABRIC_COUNT;
constexpr auto kPortUp = pb::FIGURE_KIND_PORT_UP;
constexpr auto kPortSpeed = pb::FIGURE_KIND_SPEED_GBIT_PER_S;
constexpr auto kRegistered = pb::FIGURE_KIND_IN_NVLINK_FABRIC;
constexpr auto kNvlinksUp = pb::FIGURE_KIND_NVLINKS_UP_COUNT;
constexpr auto kPcieGeneration = pb::FIGURE_KIND_PCIE_GENERATION;
constexpr auto kPcieWidth = pb::FIGURE_KIND_PCIE_WIDTH;
// Enough to tell what is usual, and few enough that many findings in a large run stay cheap.
constexpr size_t kMostLikeNodes = 32;

// With the NVLink fabric manager. The tasks' readings are newer than the inventory, so they go
// first. Nothing if the GPU has no fabric manager, or its state was not read.
std::optional<bool> is_registered(const RunIndex& run, const std::string& node,
                                  const pb::Gpu& gpu) {
  std::optional<bool> registered;
  for (const pb::PartTelemetry* part : run.telemetry(node, device_name(gpu))) {
    for (const pb::HealthReading* reading : {&part->before(), &part->after()}) {
      if (const auto state = lookup(reading->states(), "fabric")) {
        registered = registered.value_or(true) && *state == "completed" &&
                     lookup(reading->states(), "fabric_problems").value_or("").empty();
      }
    }
  }
  if (!registered && gpu.has_fabric()) {
    return gpu.fabric().state() == "completed" && gpu.fabric().problems().empty();
  }
  return registered;
}

// An agent of an older release takes its inventory only once, so the tasks' readings count too.
bool is_up(const RunIndex& run, const std::string& node, const pb::Nic& nic) {
  const auto readings = run.telemetry(node, nic.name());
  bool was_read = false;
  for (const pb::PartTelemetry* part : readings) {
    for (const pb::HealthReading* reading : {&part->before(), &part->after()}) {
      const auto link = lookup(reading->states(), "link");
      if (link.value_or("up") != "up") {
        return false;
      }
      was_read = was_read || link.has_value();
    }
  }
  return was_read || nic.up();
}

Figures node_state(const RunIndex& run, const pb::Node& node) {
  const pb::Inventory& inventory = node.inventory();
  Figures state = {
      {kGpuCount, inventory.gpus_size()}, {kRailsUp, 0}, {kRdmaPortsUp, 0}, {kRegisteredGpus, 0}};
  for (const pb::Rail& rail : inventory.rails()) {
    for (const std::string& port : ports_of(rail)) {
      const pb::Nic* nic = nic_named(node, port);
      state[kRailsUp] += nic == nullptr || is_up(run, node.name(), *nic) ? 1 : 0;
    }
  }
  for (const pb::Nic& nic : inventory.nics()) {
    state[kRdmaPortsUp] += is_rdma(nic) && is_up(run, node.name(), nic) ? 1 : 0;
  }
  for (const pb::Gpu& gpu : inventory.gpus()) {
    state[kRegisteredGpus] += is_registered(run, node.name(), gpu).value_or(false) ? 1 : 0;
  }
  return state;
}

Figures port_state(const RunIndex& run, const pb::Node& node, const pb::Nic& nic) {
  if (!is_up(run, node.name(), nic)) {
    // A port that is down still reports some speed.
    return {{kPortUp, 0}};
  }
  Figures state = {{kPortUp, 1}};
  if (nic.has_speed_gbit_per_s()) {
    state[kPortSpeed] = nic.speed_gbit_per_s();
  }
  return state;
}

Figures gpu_state(const RunIndex& run, const pb::Node& node, const pb::Gpu& gpu) {
  Figures state;
  if (const auto registered = is_registered(run, node.name(), gpu)) {
    state[kRegistered] = *registered ? 1 : 0;
  }
  for (const pb::PartTelemetry* part : run.telemetry(node.name(), device_name(gpu))) {
    if (const auto& links = part->before().states(); links.count("nvlink0") > 0) {
      state[kNvlinksUp] =
          static_cast<double>(std::count_if(links.begin(), links.end(), [](const auto& link) {
            return link.first.starts_with("nvlink") && link.second == "up";
          }));
    }
    if (const auto link = pcie_link_while_busy(*part)) {
      state[kPcieGeneration] = std::max<double>(state[kPcieGeneration], link->generation);
      state[kPcieWidth] = std::max<double>(state[kPcieWidth], link->width);
    }
  }
  return state;
}

// Equal for nodes whose figures should agree. Agents of older releases count more ports as rails,
// so their nodes are kept apart.
std::pair<std::string, bool> hardware_of(const pb::Node& node) {
  const pb::Inventory& inventory = node.inventory();
  return {inventory.gpus().empty() ? inventory.cpu().model() : inventory.gpus(0).model(),
          inventory.rails().empty() || has_chosen_rails(node)};
}

std::vector<const pb::Node*> nodes_like(const RunIndex& run, const pb::Node& node) {
  std::vector<const pb::Node*> nodes = {&node};
  for (const pb::Node& other : run.run().manifest().nodes()) {
    if (nodes.size() < kMostLikeNodes && &other != &node && other.has_inventory() &&
        hardware_of(other) == hardware_of(node)) {
      nodes.push_back(&other);
    }
  }
  return nodes;
}

Figures usual_state(const std::vector<Figures>& states) {
  std::map<Figure, std::vector<double>> values;
  for (const Figures& state : states) {
    for (const auto& [figure, value] : state) {
      values[figure].push_back(value);
    }
  }
  Figures usual;
  for (const auto& [figure, all] : values) {
    usual[figure] = most_common(all);
  }
  return usual;
}

Figures proper_node_state(const RunIndex& run, const pb::Node& node) {
  std::vector<Figures> states;
  for (const pb::Node* like : nodes_like(run, node)) {
    states.push_back(node_state(run, *like));
  }
  Figures proper = usual_state(states);
  proper.erase(kRdmaPortsUp);
  const pb::Manifest& manifest = run.run().manifest();
  const pb::Inventory& inventory = node.inventory();
  if (manifest.job().has_gpus_per_node()) {
    proper[kGpuCount] = manifest.job().gpus_per_node();
  } else if (inventory.gpus_restricted()) {
    proper.erase(kGpuCount);
  }
  const int rails = std::max(inventory.rails_size(), manifest.topology().rails_size());
  proper[kRailsUp] = std::max<double>(proper[kRailsUp], rails);
  proper[kRegisteredGpus] =
      static_cast<double>(std::ranges::count_if(inventory.gpus(), [&](const pb::Gpu& gpu) {
        return is_registered(run, node.name(), gpu).has_value();
      }));
  return proper;
}

// The port of another node that does the same job: the rail in the same place, or else its
// namesake.
const pb::Nic* counterpart(const pb::Node& node, const pb::Nic& own, const pb::Node& other) {
  const auto& rails = node.inventory().rails();
  const auto rail = std::ranges::find(rails, own.name(), &pb::Rail::interface);
  if (rail == rails.end() || !rail->has_place()) {
    return nic_named(other, own.name());
  }
  const auto& others = other.inventory().rails();
  const auto same = std::ranges::find(others, rail->place(), &pb::Rail::place);
  return same == others.end() ? nullptr : nic_of(other, *same);
}

// A port should be up, and as fast as its counterparts on other nodes. If they are no faster, it is
// held against its own node's other rails instead. That is not done for rails that the operator
// has listed, since those may differ on purpose.
Figures proper_port_state(const RunIndex& run, const pb::Node& node, const pb::Nic& own) {
  std::vector<Figures> states;
  for (const pb::Node* like : nodes_like(run, node)) {
    if (const pb::Nic* nic = counterpart(node, own, *like)) {
      states.push_back(port_state(run, *like, *nic));
    }
  }
  const double own_speed = lookup(port_state(run, node, own), kPortSpeed).value_or(0);
  if (lookup(usual_state(states), kPortSpeed).value_or(0) <= own_speed && has_chosen_rails(node) &&
      node.inventory().interfaces().empty()) {
    states.clear();
    for (const pb::Rail& rail : node.inventory().rails()) {
      const pb::Nic* nic = nic_of(node, rail);
      if (nic != nullptr && nic->card() == own.card() && nic->kind() == own.kind()) {
        states.push_back(port_state(run, node, *nic));
      }
    }
  }
  Figures proper = usual_state(states);
  proper[kPortUp] = 1;
  return proper;
}

// A finding on a GPU's links is about NVLink, and one on its configuration about PCIe.
Figures proper_gpu_state(const RunIndex& run, const pb::Node& node, const pb::Gpu& own,
                         pb::FindingKind kind) {
  std::vector<Figures> states;
  for (const pb::Node* like : nodes_like(run, node)) {
    for (const pb::Gpu& gpu : like->inventory().gpus()) {
      states.push_back(gpu_state(run, *like, gpu));
    }
  }
  Figures proper = usual_state(states);
  if (kind != pb::FINDING_KIND_GPU_LINK) {
    proper.erase(kNvlinksUp);
  }
  if (kind != pb::FINDING_KIND_CONFIG) {
    proper.erase(kPcieGeneration);
    proper.erase(kPcieWidth);
  }
  proper.erase(kRegistered);
  if (is_registered(run, node.name(), own).has_value()) {
    proper[kRegistered] = 1;
  }
  return proper;
}

// For a finding that names the node, or a GPU or a port that the node does not have.
Figures proper_counts(const RunIndex& run, const pb::Node& node, const pb::Finding& finding) {
  Figures proper = proper_node_state(run, node);
  if (finding.kind() == pb::FINDING_KIND_GPU || finding.kind() == pb::FINDING_KIND_GPU_LINK) {
    proper.erase(kRailsUp);
  }
  if (finding.kind() != pb::FINDING_KIND_NIC) {
    return proper;
  }
  // An agent in a network namespace of its own may have a rail that sysfs does not list.
  if (std::ranges::count(node.inventory().rails(), part_within_node(finding),
                         &pb::Rail::interface) > 0) {
    return {};
  }
  return {{kRailsUp, std::max(proper.at(kRailsUp), node_state(run, node).at(kRailsUp) + 1)}};
}

const pb::Gpu* gpu_named(const pb::Inventory& inventory, const std::string& name) {
  const auto gpu = std::ranges::find(inventory.gpus(), name, device_name);
  return gpu == inventory.gpus().end() ? nullptr : &*gpu;
}

}  // namespace

Figures state_of(const RunIndex& run, const std::string& node, const std::string& part) {
  const pb::Node* described = run.node(node);
  if (described == nullptr || !described->has_inventory()) {
    return {};
  }
  Figures state = node_state(run, *described);
  if (const pb::Nic* nic = nic_named(*described, part)) {
    state.merge(port_state(run, *described, *nic));
  } else if (const pb::Gpu* gpu = gpu_named(described->inventory(), part)) {
    state.merge(gpu_state(run, *described, *gpu));
  }
  return state;
}

Figures state_wanted(const RunIndex& run, const pb::Finding& finding) {
  const pb::Node* node = finding.nodes().empty() ? nullptr : run.node(finding.nodes(0));
  if (node == nullptr || !node->has_inventory()) {
    return {};
  }
  const std::string part = part_within_node(finding);
  const Figures state = state_of(run, node->name(), part);
  Figures wanted;
  if (const pb::Nic* nic = nic_named(*node, part)) {
    wanted = proper_port_state(run, *node, *nic);
    if (state.at(kPortUp) == 0) {
      // It must not come back at half its speed either.
      return wanted;
    }
  } else if (const pb::Gpu* gpu = gpu_named(node->inventory(), part)) {
    wanted = proper_gpu_state(run, *node, *gpu, finding.kind());
  } else {
    wanted = proper_counts(run, *node, finding);
  }
  std::erase_if(wanted, [&](const auto& entry) {
    return lookup(state, entry.first).value_or(entry.second) >= entry.second;
  });
  // A newer agent will count fewer of these ports as rails, however many are mended.
  if (takes_every_rdma_port(*node) && wanted.contains(kRailsUp)) {
    wanted[kRdmaPortsUp] = wanted.extract(kRailsUp).mapped();
  }
  return wanted;
}

bool takes_every_rdma_port(const pb::Node& node) {
  const pb::Inventory& inventory = node.inventory();
  if (inventory.rails().empty() || has_chosen_rails(node) || !inventory.interfaces().empty()) {
    return false;
  }
  const pb::Nic* first = nic_of(node, inventory.rails(0));
  return first != nullptr && is_rdma(*first);
}

bool wants_nvlink_fabric(const Figures& wanted) {
  return wanted.contains(kRegistered) || wanted.contains(kRegisteredGpus);
}

}  // namespace fabricbench
