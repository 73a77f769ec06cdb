#include <fmt/format.h>

#include <algorithm>

#include "common/text.h"
#include "controller/analysis/accelerators.h"
#include "controller/analysis/causes.h"
#include "controller/analysis/passes.h"

namespace fabricbench {
namespace {

// Links correct the odd error by themselves. These many within one task mean a bad connection.
constexpr std::uint64_t kManyGpuLinkErrors = 100;
constexpr std::uint64_t kManyNicErrors = 10;
// A smaller virtual machine is often given baseboard GPUs without their links.
constexpr int kGpusThatImplyNvlink = 4;

constexpr const char* kNvlinkAction =
    "Drain the node and reset its GPUs. If it recurs, have the baseboard or bridge serviced.";
constexpr const char* kCableAction =
    "Reseat or replace the cable and its transceivers, and check the switch port.";

Part linked_part(pb::FindingKind kind, const std::string& node, const std::string& part) {
  return {.kind = kind, .name = node + "/" + part, .nodes = {node}};
}

// The rise at which a counter shows a fault. Congestion and drops follow from load, and have none.
std::optional<std::uint64_t> alarming_rise(const std::string& counter) {
  const std::set<std::string> outages = {"link_downed", "link_error_recovery",
                                         "carrier_down_count"};
  const std::set<std::string> nic_errors = {"symbol_error",
                                            "port_rcv_errors",
                                            "local_link_integrity_errors",
                                            "excessive_buffer_overrun_errors",
                                            "rx_errors",
                                            "tx_errors",
                                            "rx_crc_errors"};
  if (outages.contains(counter) || counter.ends_with("_recoveries")) {
    return 1;
  }
  if (counter.starts_with("nvlink") || counter == "pcie_replays") {
    return kManyGpuLinkErrors;
  }
  return nic_errors.contains(counter) ? std::optional(kManyNicErrors) : std::nullopt;
}

void examine_changes(Analysis& analysis, const pb::Task& task, const pb::PartTelemetry& part) {
  const bool nic = part.kind() == pb::PART_KIND_NIC;
  const Part blamed =
      linked_part(nic ? pb::FINDING_KIND_NIC : pb::FINDING_KIND_GPU_LINK, part.node(), part.part());
  const char* action = nic ? kCableAction : kNvlinkAction;
  for (const auto& [link, state] : sorted(part.after().states())) {
    if (state == "down" && lookup(part.before().states(), link) == "up") {
      analysis.blame(blamed, {.severity = pb::SEVERITY_FAIL,
                              .summary = fmt::format("{} went down during {}",
                                                     nic ? "the link" : link, task.benchmark()),
                              .action = action,
                              .task = task.id()});
    }
  }
  for (const auto& [counter, value] : sorted(part.after().counters())) {
    const auto alarm = alarming_rise(counter);
    const auto rise = counter_rise(part, counter).value_or(0);
    if (alarm && rise >= *alarm) {
      analysis.blame(
          blamed,
          {.summary = fmt::format("{} rose by {} during {}", counter, rise, task.benchmark()),
           .action = counter == "pcie_replays" ? "Reseat the GPU and its riser." : action,
           .task = task.id()});
    }
  }
}

// What the whole run showed of one GPU's links.
struct GpuLinks {
  std::string node;
  std::string device;
  const pb::Gpu* gpu = nullptr;
  std::optional<std::uint32_t> active_nvlinks;
  PcieLink pcie;
};

// By model and number of GPUs in the node.
using GpuLinkGroups = std::map<std::pair<std::string, int>, std::map<std::string, GpuLinks>>;

void observe_gpu(Analysis& analysis, const pb::PartTelemetry& part, GpuLinkGroups& groups) {
  const pb::Gpu* gpu = analysis.gpu(part.node(), part.part());
  if (gpu == nullptr) {
    return;
  }
  auto& group = groups[{gpu->model(), analysis.inventory(part.node()).gpus_size()}];
  GpuLinks& links =
      group.try_emplace(part.node() + "/" + part.part(), GpuLinks{part.node(), part.part(), gpu})
          .first->second;
  const auto& states = part.before().states();
  if (states.count("nvlink0") > 0) {
    links.active_nvlinks = std::count_if(states.begin(), states.end(), [](const auto& state) {
      return state.first.starts_with("nvlink") && state.second == "up";
    });
  }
  if (const auto link = loaded_pcie_link(part)) {
    links.pcie = {.generation = std::max(links.pcie.generation, link->generation),
                  .width = std::max(links.pcie.width, link->width)};
  }
}

void compare_nvlinks(Analysis& analysis, const std::map<std::string, GpuLinks>& group,
                     int gpus_per_node) {
  std::vector<std::uint32_t> counts;
  for (const auto& [name, links] : group) {
    if (links.active_nvlinks) {
      counts.push_back(*links.active_nvlinks);
    }
  }
  if (counts.empty()) {
    return;
  }
  const Accelerator* known = find_accelerator(group.begin()->second.gpu->model());
  const std::uint32_t declared =
      known != nullptr && gpus_per_node >= kGpusThatImplyNvlink ? known->nvlinks : 0;
  const std::uint32_t expected = std::max(declared, most_common(counts));
  for (const auto& [name, links] : group) {
    if (const std::uint32_t active = links.active_nvlinks.value_or(expected); active < expected) {
      analysis.blame(linked_part(pb::FINDING_KIND_GPU_LINK, links.node, links.device),
                     {.summary = fmt::format("{} of {} NVLinks are up", active, expected),
                      .action = kNvlinkAction});
    }
  }
}

void compare_pcie(Analysis& analysis, const std::map<std::string, GpuLinks>& group) {
  std::vector<std::uint32_t> generations;
  std::vector<std::uint32_t> widths;
  for (const auto& [name, links] : group) {
    if (links.pcie.width > 0) {
      generations.push_back(links.pcie.generation);
      widths.push_back(links.pcie.width);
    }
  }
  if (widths.empty()) {
    return;
  }
  const PcieLink usual{.generation = most_common(generations), .width = most_common(widths)};
  for (const auto& [name, links] : group) {
    const auto [generation, width] = links.pcie;
    const std::string ran =
        fmt::format("under load its PCIe link ran at generation {} x{}", generation, width);
    if (width > 0 && (width < usual.width || generation < usual.generation)) {
      analysis.blame(linked_part(pb::FINDING_KIND_CONFIG, links.node, links.device),
                     {.summary = fmt::format("{}, and its peers' at generation {} x{}", ran,
                                             usual.generation, usual.width),
                      .action = "Reseat the GPU and its riser, and check the slot's settings."});
    } else if (width > 0 && (width < links.gpu->pcie_max_width() ||
                             generation < links.gpu->pcie_max_generation())) {
      // Where all are alike, the server may have been built that way.
      analysis.blame(
          linked_part(pb::FINDING_KIND_CONFIG, links.node, "pcie"),
          {.severity = pb::SEVERITY_INFO,
           .summary = fmt::format("{}: {}, less than the card can do", links.device, ran),
           .action = "Check that the server's slots are meant to be slower than its cards."});
    }
  }
}

// A port that is down is a fault if the agent was told to use it, or most nodes have it up.
void compare_ports(Analysis& analysis) {
  std::map<std::string, std::map<std::string, bool>> up_by_port;
  for (const pb::Task& task : analysis.run().tasks()) {
    for (const pb::PartTelemetry& part : task.telemetry()) {
      if (const auto link = lookup(part.before().states(), "link")) {
        up_by_port[part.part()].try_emplace(part.node(), true).first->second &= *link == "up";
      }
    }
  }
  for (const auto& [port, nodes] : up_by_port) {
    const size_t up = std::ranges::count_if(nodes, [](const auto& node) { return node.second; });
    for (const auto& [node, is_up] : nodes) {
      const bool chosen = std::ranges::count(analysis.inventory(node).interfaces(), port) > 0;
      if (!is_up && (chosen || 2 * up >= nodes.size())) {
        analysis.blame(
            linked_part(pb::FINDING_KIND_NIC, node, port),
            {.severity = pb::SEVERITY_FAIL,
             .summary = chosen ? "the link is down"
                               : "the link is down, and it is up on " + count_of(up, "other node"),
             .action = kCableAction});
      }
    }
  }
}

// NCCL falls back to TCP without a word, at a small share of the speed.
void examine_transport(Analysis& analysis, const pb::Task& task) {
  for (const pb::Rank& rank : task.rank_details()) {
    const auto& nics = analysis.inventory(rank.node()).nics();
    const auto was_meant = [&](const pb::Nic& nic) {
      return is_rdma(nic) && nic.up() && (!rank.has_interface() || rank.interface() == nic.name());
    };
    if (task.nodes_size() > 1 && !task.shared_host() &&
        lookup(rank.conditions(), "network") == "Socket" && std::ranges::any_of(nics, was_meant)) {
      analysis.blame(linked_part(pb::FINDING_KIND_CONFIG, rank.node(), "nccl"),
                     {.summary = "NCCL used TCP sockets, though the node has an RDMA port up",
                      .action = "Check libibverbs, access to /dev/infiniband, the memlock limit "
                                "and the NCCL_IB variables.",
                      .task = task.id()});
    }
  }
}

// Without it, every byte stops in host memory. Some GPUs never have it, so it is a fault only where
// other nodes do.
void examine_gpudirect(Analysis& analysis) {
  bool some_have_it = false;
  std::map<std::string, std::pair<const pb::Task*, const pb::Rank*>> lacking;
  for (const pb::Task& task : analysis.run().tasks()) {
    for (const pb::Rank& rank : task.rank_details()) {
      const auto direct =
          rank.has_interface() ? lookup(rank.conditions(), "gpudirect") : std::nullopt;
      some_have_it |= direct == "yes";
      if (direct == "no") {
        lacking.try_emplace(rank.node() + "/" + rank.interface(), &task, &rank);
      }
    }
  }
  std::set<std::string> nodes;
  for (const auto& [port, seen] : lacking) {
    nodes.insert(seen.second->node());
  }
  const Part everywhere{
      .kind = pb::FINDING_KIND_CONFIG, .name = "gpudirect", .nodes = to_vector(nodes)};
  for (const auto& [port, seen] : lacking) {
    const auto& [task, rank] = seen;
    analysis.blame(
        some_have_it ? linked_part(pb::FINDING_KIND_CONFIG, rank->node(), "gpudirect") : everywhere,
        {.severity = some_have_it ? pb::SEVERITY_DEGRADED : pb::SEVERITY_INFO,
         .summary = some_have_it ? fmt::format("NCCL did not use GPUDirect RDMA between {} and {}",
                                               rank->device(), rank->interface())
                                 : "NCCL did not use GPUDirect RDMA on any node",
         .action = "Check nvidia-peermem or DMA-BUF support, PCIe ACS, and NCCL_NET_GDR_LEVEL.",
         .task = task->id()});
  }
}

}  // namespace

void examine_link_health(Analysis& analysis) {
  GpuLinkGroups groups;
  for (const pb::Task& task : analysis.run().tasks()) {
    examine_transport(analysis, task);
    for (const pb::PartTelemetry& part : task.telemetry()) {
      examine_changes(analysis, task, part);
      observe_gpu(analysis, part, groups);
    }
  }
  for (const auto& [kind, group] : groups) {
    compare_nvlinks(analysis, group, kind.second);
    compare_pcie(analysis, group);
  }
  compare_ports(analysis);
  examine_gpudirect(analysis);
}

}  // namespace fabricbench
