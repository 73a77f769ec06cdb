#include "engine/analysis/link_health.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/text.h"
#include "domain/gpu_models.h"
#include "domain/hardware/accelerators.h"
#include "engine/analysis/causes.h"
#include "engine/analysis/passes.h"

namespace fabricbench {
namespace {

// Links correct the odd error by themselves. These many within one task mean a bad connection.
constexpr std::uint64_t kManyGpuLinkErrors = 100;
constexpr std::uint64_t kManyNicErrors = 10;
// A smaller virtual machine is often given baseboard GPUs without their links.
constexpr int kGpusThatImplyNvlink = 4;

constexpr const char* kNvlinkAction =
    "Drain the node and reset its GPUs. If it recurs, have the baseboard or bridge serviced.";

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
    const auto rise = counter_rise(part, counter);
    if (alarm && rise && *rise >= *alarm) {
      analysis.blame(
          blamed,
          {.summary = fmt::format("{} rose by {} during {}", counter, *rise, task.benchmark()),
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
  const auto nvlinks_that_are = [&](const char* wanted) {
    return static_cast<std::uint32_t>(
        std::count_if(states.begin(), states.end(), [&](const auto& state) {
          return state.first.starts_with("nvlink") && state.second == wanted;
        }));
  };
  // A link whose state could not be read is not thereby down.
  const bool all_read =
      std::ranges::count(part.after().gaps(), "nvlinks", &pb::ReadingGap::reading) == 0;
  if (all_read && nvlinks_that_are("up") + nvlinks_that_are("down") > 0) {
    links.active_nvlinks = nvlinks_that_are("up");
  }
  // Agents of older releases sample PCIe even where the GPU's data goes over C2C.
  if (const auto link = loaded_pcie_link(part); link && !is_superchip(gpu->model())) {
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
    } else if (links.active_nvlinks == 0 && gpus_per_node > 1 && known != nullptr &&
               known->nvlinks > 0) {
      analysis.blame(
          linked_part(pb::FINDING_KIND_CONFIG, links.node, "nvlink"),
          {.severity = pb::SEVERITY_INFO,
           .summary = fmt::format("no NVLink is up between its {} GPUs", gpus_per_node),
           .action = "Check that it is meant to have none, as a small virtual machine may be."});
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

}  // namespace

std::optional<std::uint64_t> alarming_rise(const std::string& counter) {
  static const std::set<std::string> kOutages = {"link_downed", "link_error_recovery",
                                                 "carrier_down_count"};
  static const std::set<std::string> kNicErrors = {"symbol_error",
                                                   "port_rcv_errors",
                                                   "local_link_integrity_errors",
                                                   "excessive_buffer_overrun_errors",
                                                   "rx_errors",
                                                   "tx_errors",
                                                   "rx_crc_errors"};
  if (kOutages.contains(counter) || counter.ends_with("_recoveries")) {
    return 1;
  }
  if (counter.starts_with("nvlink") || counter == "pcie_replays") {
    return kManyGpuLinkErrors;
  }
  return kNicErrors.contains(counter) ? std::optional(kManyNicErrors) : std::nullopt;
}

bool is_judged(const pb::Inventory& inventory, const pb::PartTelemetry& part) {
  const auto holds_it = [&](const pb::Rail& rail) {
    return rail.interface() == part.part() || std::ranges::count(rail.ports(), part.part()) > 0;
  };
  return part.kind() != pb::PART_KIND_NIC || std::ranges::any_of(inventory.rails(), holds_it);
}

void examine_link_health(Analysis& analysis) {
  GpuLinkGroups groups;
  for (const pb::Task& task : analysis.run().tasks()) {
    for (const pb::PartTelemetry& part : task.telemetry()) {
      if (is_judged(analysis.inventory(part.node()), part)) {
        examine_changes(analysis, task, part);
        observe_gpu(analysis, part, groups);
      }
    }
  }
  for (const auto& [kind, group] : groups) {
    compare_nvlinks(analysis, group, kind.second);
    compare_pcie(analysis, group);
  }
}

}  // namespace fabricbench
