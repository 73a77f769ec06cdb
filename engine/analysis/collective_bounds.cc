#include "engine/analysis/collective_bounds.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "domain/hardware/accelerators.h"
#include "engine/analysis/nvlink.h"

namespace fabricbench {
namespace {

// Floors are shares of the links' speed. Healthy H100s reach 0.77 of NVLink or more within a node,
// and 0.8 of their rails across ten nodes.
constexpr double kCollectiveFloor = 0.5;
// Azure gives 200 GB/s between healthy GB300 racks, whose nodes have rails for 400.
constexpr double kBetweenDomainsFloor = 0.4;
// In an alltoall every rank sends to every other at once, and their flows collide in the switches.
constexpr double kAlltoallFloor = 0.3;
// Switches that reduce in place (NVLS) halve what an all-reduce sends, so busbw can pass the link.
constexpr double kMostBusbwPerLink = 2;
// Beyond this, a TCP stream or one MPI rank is limited by the host and not by the link.
constexpr double kHostLimitedGbPerS = 10.0 / 8;

// A ring that passes between GPUs over PCIe shares those links, and may cross between sockets.
constexpr double kPcieRingFloor = 0.15;
// Where latency alone leaves less than this share of the links' speed, the run says so.
constexpr double kLatencyRuledShare = 2.0 / 3;

// For each step of a ring. NCCL's own cost model (graph/tuning.cc) has 3.4 us within a node, up to
// 6 on some CPUs, and 14 us between nodes plus twice the network's own latency.
constexpr double kGpuStepUs = 6;
constexpr double kGpuNetworkStepUs = 25;
// A message over TCP, through both hosts' kernels.
constexpr double kCpuStepUs = 100;

constexpr const char* kOffNodeMetric = "offnode_gb_per_s";

int ranks_per_node(const pb::Task& task) {
  return static_cast<int>(task.ranks()) / task.nodes_size();
}

// Of one GPU; 0 for a model that the catalogue lacks.
double pcie_gb_per_s(const pb::Inventory& inventory) {
  const Accelerator* known = find_accelerator(inventory.gpus(0).model());
  return known != nullptr ? lookup(known->peaks, "pcie").value_or(0) : 0;
}

double declared_oversubscription(const pb::Topology& topology) {
  double most = 1;
  for (const pb::Switch& one : topology.switches()) {
    most = std::max(most, one.oversubscription());
  }
  return most;
}

}  // namespace

double collective_latency_us(const pb::Task& task, const pb::Point& point) {
  // busbw over algbw is the number of a ring's steps over its ranks: 2(n-1)/n for an all-reduce.
  const double laps = point.metrics().at("busbw_gb_per_s") / point.metrics().at("algbw_gb_per_s");
  const double steps = laps * task.ranks();
  if (task.backend() == pb::BACKEND_CPU) {
    return steps * kCpuStepUs;
  }
  const double network_steps = laps * (task.nodes_size() - 1);
  return ((steps - network_steps) * kGpuStepUs) + (network_steps * kGpuNetworkStepUs);
}

double rate_after_latency(const pb::Task& task, const pb::Point& point, const std::string& metric,
                          double link_gb_per_s) {
  const double kilobytes = point.metrics().at(metric) * point.metrics().at("time_us");
  return kilobytes / (collective_latency_us(task, point) + (kilobytes / link_gb_per_s));
}

std::optional<CollectiveBound> CollectiveBounds::of(const pb::Task& task, const pb::Point& point,
                                                    const std::string& metric) {
  // An alltoall across nodes has two rates. NVLink bounds all of it, and the rails what leaves a
  // node.
  const bool uses_rails = island_count(task) > 1;
  if (point.metrics().contains(kOffNodeMetric) && uses_rails != (metric == kOffNodeMetric)) {
    return std::nullopt;
  }
  auto bound = uses_rails ? over_rails(task, metric) : over_nvlink(task);
  if (bound) {
    Standard& standard = bound->standard;
    const double attainable = rate_after_latency(task, point, metric, standard.expected);
    if (attainable < kLatencyRuledShare * standard.expected && task.nodes_size() > 1) {
      analysis_.note(
          fmt::format("on {} nodes, latency is much of a collective's time, so only a gross loss "
                      "of bandwidth would show there",
                      task.nodes_size()));
    }
    standard.limit *= attainable / standard.expected;
    standard.expected = attainable;
  }
  return bound;
}

size_t CollectiveBounds::island_count(const pb::Task& task) const {
  std::set<std::string> islands;
  for (const std::string& node : task.nodes()) {
    islands.insert(task.backend() == pb::BACKEND_CUDA
                       ? nvlink_domain(analysis_.inventory(node)).value_or(node)
                       : node);
  }
  return islands.size();
}

std::optional<double> CollectiveBounds::narrowest_island_gb_per_s(const pb::Task& task) {
  std::map<std::string, double> by_island;
  for (const std::string& node : task.nodes()) {
    const NodeRails rails = rails_of(task, node);
    if (!rails.at_line_rate || rails.gb_per_s == 0) {
      return std::nullopt;
    }
    by_island[nvlink_domain(analysis_.inventory(node)).value_or(node)] += rails.gb_per_s;
  }
  return std::ranges::min_element(by_island, {}, [](const auto& one) { return one.second; })
      ->second;
}

std::optional<CollectiveBound> CollectiveBounds::over_nvlink(const pb::Task& task) const {
  const pb::Inventory& inventory = analysis_.inventory(task.nodes(0));
  const auto whole = nvlink_gb_per_s(inventory);
  if (task.backend() != pb::BACKEND_CUDA || !whole) {
    return std::nullopt;
  }
  return CollectiveBound{
      peak_standard(*whole * nvlink_share(inventory, static_cast<int>(task.ranks())),
                    kCollectiveFloor, "what NVLink allows"),
      kMostBusbwPerLink * *whole};
}

std::optional<CollectiveBound> CollectiveBounds::over_rails(const pb::Task& task,
                                                            const std::string& metric) {
  std::set<std::string> networks;
  double gb_per_s = HUGE_VAL;
  bool at_line_rate = true;
  bool has_domains = false;
  for (const std::string& node : task.nodes()) {
    const NodeRails rails = rails_of(task, node);
    gb_per_s = std::min(gb_per_s, rails.gb_per_s);
    at_line_rate &= rails.at_line_rate;
    has_domains |= nvlink_domain(analysis_.inventory(node)).has_value();
    networks.insert(analysis_.inventory(node).network_id());
  }
  // Agents that share a network namespace meet on loopback.
  if (gb_per_s == 0 || networks.size() == 1) {
    return std::nullopt;
  }
  const pb::Inventory& inventory = analysis_.inventory(task.nodes(0));
  double floor = has_domains ? kBetweenDomainsFloor : kCollectiveFloor;
  if (at_line_rate && ranks_per_node(task) > 1) {
    // A ring also passes from GPU to GPU within each node.
    if (const auto nvlink = nvlink_gb_per_s(inventory)) {
      gb_per_s = std::min(gb_per_s, *nvlink * nvlink_share(inventory, ranks_per_node(task)));
    } else {
      gb_per_s = std::min(gb_per_s, pcie_gb_per_s(inventory));
      floor = kPcieRingFloor;
    }
  }
  if (!at_line_rate && gb_per_s >= kHostLimitedGbPerS) {
    analysis_.note(
        "collectives over TCP or OpenMPI are held to at most 10 Gbit/s, past which the host is the "
        "limit; they do not show that a faster link reaches its speed");
  }
  const char* basis = at_line_rate ? "what the rails allow" : "what a host can send over its rail";
  if (metric == kOffNodeMetric) {
    const double oversubscription =
        declared_oversubscription(analysis_.run().manifest().topology());
    return CollectiveBound{peak_standard(gb_per_s / ranks_per_node(task) / oversubscription,
                                         std::min(floor, kAlltoallFloor), basis)};
  }
  return CollectiveBound{peak_standard(gb_per_s, floor, basis)};
}

CollectiveBounds::NodeRails CollectiveBounds::rails_of(const pb::Task& task,
                                                       const std::string& node) {
  const Layout& fabric = layout(task.backend());
  const int place = fabric.find_node(node);
  double sum_gb_per_s = 0;
  double slowest_gb_per_s = HUGE_VAL;
  int count = 0;
  bool rdma = true;
  for (int rail = 0; place != kNone && rail < fabric.rail_count(); ++rail) {
    if (fabric.port(place, rail) != nullptr) {
      const double gb_per_s = fabric.rail(rail).link_gbit_per_s.value_or(0) / 8;
      sum_gb_per_s += gb_per_s;
      slowest_gb_per_s = std::min(slowest_gb_per_s, gb_per_s);
      rdma &= fabric.rail(rail).rdma;
      ++count;
    }
  }
  if (count == 0 || slowest_gb_per_s == 0) {
    return {};
  }
  if (task.backend() != pb::BACKEND_CUDA || !rdma) {
    return {.gb_per_s = std::min(slowest_gb_per_s, kHostLimitedGbPerS), .at_line_rate = false};
  }
  // Some of the GPUs can be sure of only their share of the rails, and each sends through its own
  // PCIe link.
  const pb::Inventory& inventory = analysis_.inventory(node);
  const int ranks = ranks_per_node(task);
  if (inventory.gpus().empty()) {
    return {};
  }
  const double share_gb_per_s = sum_gb_per_s * std::min(1.0, 1.0 * ranks / inventory.gpus_size());
  return {.gb_per_s = std::min(std::max(slowest_gb_per_s, share_gb_per_s),
                               ranks * pcie_gb_per_s(inventory))};
}

const Layout& CollectiveBounds::layout(pb::Backend backend) {
  if (!layouts_.contains(backend)) {
    const pb::Manifest& manifest = analysis_.run().manifest();
    std::vector<const pb::Node*> nodes;
    for (const pb::Node& node : manifest.nodes()) {
      // Any node can run a CPU task.
      if (node.has_inventory() &&
          (backend == pb::BACKEND_CPU || node.inventory().backend() == backend)) {
        nodes.push_back(&node);
      }
    }
    layouts_.try_emplace(backend, nodes, manifest.topology());
  }
  return layouts_.at(backend);
}

}  // namespace fabricbench
