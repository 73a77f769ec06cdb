// Holds results against the speed of light: what the hardware could do at best.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/units.h"
#include "domain/hardware/accelerators.h"
#include "engine/analysis/causes.h"
#include "engine/analysis/collective_bounds.h"
#include "engine/analysis/nvlink.h"
#include "engine/analysis/passes.h"
#include "engine/analysis/retests.h"
#include "engine/analysis/standard.h"

namespace fabricbench {
namespace {

// Boost clocks can take a GPU a little past its datasheet, but not this far.
constexpr double kImpossibleShareOfPeak = 1.2;
constexpr double kUnknownModelMemoryFloor = 0.5;
constexpr double kPcieFloor = 0.55;
// A server may be built with half of a card's lanes or generation above it, but not with less.
constexpr double kNarrowestHostPathFloor = 0.2;
// The CPU's memory limits a copy over NVLink-C2C well before the link does.
constexpr double kC2cFloor = 0.3;

struct Peak {
  Standard standard;
  // A result beyond this is a mistake of the measurement.
  double impossible = HUGE_VAL;
};

Peak peak_of(double peak, double floor, const std::string& basis) {
  return {peak_standard(peak, floor, basis), kImpossibleShareOfPeak * peak};
}

std::optional<Peak> memory_peak(const pb::Gpu& gpu, const Accelerator* known) {
  const double datasheet = known != nullptr ? lookup(known->peaks, "memory").value_or(0) : 0;
  const double floor = known != nullptr ? known->floors.at("memory") : kUnknownModelMemoryFloor;
  const double pin_rate = gpu.memory_pin_rate_gb_per_s();
  // The attributes are exact where a datasheet rounds, unless the two plainly mean different
  // things.
  if (pin_rate > 0 && (datasheet == 0 || std::abs((pin_rate / datasheet) - 1) < 0.1)) {
    return peak_of(pin_rate, floor, "the memory's pin rate");
  }
  return datasheet > 0 ? std::optional(peak_of(datasheet, floor, "the datasheet's memory peak"))
                       : std::nullopt;
}

std::optional<double> c2c_gb_per_s(const pb::Gpu& gpu) {
  const Accelerator* known = find_accelerator(gpu.model());
  return known != nullptr ? lookup(known->peaks, "c2c") : std::nullopt;
}

std::optional<Peak> pcie_peak(const pb::PartTelemetry* telemetry) {
  const PcieLink link = telemetry != nullptr ? best_pcie_link(*telemetry) : PcieLink{};
  const std::map<std::uint32_t, double> lane_gb_per_s = {{1, 0.25},  {2, 0.5},   {3, 0.985},
                                                         {4, 1.969}, {5, 3.938}, {6, 7.563}};
  if (!lane_gb_per_s.contains(link.generation)) {
    return std::nullopt;
  }
  return peak_of(lane_gb_per_s.at(link.generation) * link.width, kPcieFloor,
                 fmt::format("PCIe {} x{}", link.generation, link.width));
}

std::optional<Peak> gpu_pair_peak(const Accelerator& known, const pb::Inventory& inventory) {
  const auto whole = lookup(known.peaks, "nvlink");
  if (!whole) {
    return std::nullopt;
  }
  const double share = nvlink_share(inventory, 2);
  return Peak{peak_standard(*whole * share, known.floors.at("nvlink"),
                            share < 1 ? "a third of the datasheet's nvlink peak"
                                      : "the datasheet's nvlink peak"),
              kImpossibleShareOfPeak * *whole};
}

std::optional<Peak> device_peak(Analysis& analysis, const pb::Task& task, const pb::Point& point,
                                const pb::Gpu& gpu, const std::string& resource) {
  const Accelerator* known = find_accelerator(gpu.model());
  if (resource == "memory") {
    return memory_peak(gpu, known);
  }
  // It has no ceiling, since one GPU may get the bandwidth that its CPU has for two.
  if (const auto c2c = c2c_gb_per_s(gpu); c2c && resource == "pcie") {
    return Peak{peak_standard(*c2c, kC2cFloor, "NVLink-C2C")};
  }
  if (resource == "pcie") {
    return pcie_peak(telemetry_of(task, point.node(), point.device()));
  }
  if (known == nullptr) {
    return std::nullopt;
  }
  if (resource == "nvlink") {
    return gpu_pair_peak(*known, analysis.inventory(point.node()));
  }
  const auto peak = lookup(known->peaks, resource);
  return peak ? std::optional(peak_of(*peak, known->floors.at("gemm"),
                                      fmt::format("the datasheet's {} peak", resource)))
              : std::nullopt;
}

void report_impossible(Analysis& analysis, const pb::Task& task, const pb::Point& point,
                       const std::string& metric, const Standard& standard) {
  analysis.unmeasured(fmt::format("{} on {}: {} of {} is beyond {} ({}), so it cannot be right",
                                  task.benchmark(), part_behind(task, point).name, metric,
                                  format_number(point.metrics().at(metric)), standard.basis,
                                  format_number(standard.expected)));
}

using HostLinkJudgements = std::vector<std::pair<pb::Point*, pb::Judgement>>;

// Those of the PCIe link are set aside in `host_link`.
void judge_device(Analysis& analysis, const pb::Task& task, const pb::Gpu& gpu, pb::Point& point,
                  HostLinkJudgements& host_link) {
  for (const auto& [metric, resource] : sorted(point.bounded_by())) {
    const auto peak = device_peak(analysis, task, point, gpu, resource);
    const auto value = lookup(point.metrics(), metric);
    if (!peak || !value) {
      continue;
    }
    const bool is_possible = *value <= peak->impossible;
    if (resource == "pcie" && !c2c_gb_per_s(gpu)) {
      // A result past the link's speed only shows that the link was sampled at idle.
      if (is_possible) {
        host_link.emplace_back(&point, judge(metric, *value, peak->standard));
      }
    } else if (is_possible) {
      *point.add_judgements() = judge(metric, *value, peak->standard);
    } else {
      report_impossible(analysis, task, point, metric, peak->standard);
    }
  }
}

// A switch's uplink or a hypervisor can be narrower than every GPU's own link, by design. So where
// none of a node's GPUs comes near its link, they are held only to the narrowest such design.
void judge_host_links(Analysis& analysis, const pb::Task& task, const HostLinkJudgements& judged) {
  const bool some_come_near =
      std::ranges::any_of(judged, [](const auto& entry) { return entry.second.met(); });
  for (const auto& [point, judgement] : judged) {
    *point->add_judgements() =
        some_come_near ? judgement
                       : judge(judgement.metric(), judgement.measured(),
                               peak_standard(judgement.expected(), kNarrowestHostPathFloor,
                                             judgement.basis()));
  }
  if (judged.empty() || some_come_near || disturbed_rank(task, *judged.front().first) != nullptr) {
    return;
  }
  const pb::Judgement& first = judged.front().second;
  analysis.blame(
      linked_part(pb::FINDING_KIND_CONFIG, task.nodes(0), "pcie"),
      {.severity = pb::SEVERITY_INFO,
       .summary = fmt::format("no GPU's host transfers come near its {} link ({} of {} GB/s)",
                              first.basis(), format_number(first.measured()),
                              format_number(first.expected())),
       .action = "Check whether the server is built that way. If not, look at IOMMU, ACS and the "
                 "switches' uplinks.",
       .task = task.id()});
}

void judge_collective(Analysis& analysis, CollectiveBounds& bounds, const pb::Task& task,
                      pb::Point& point) {
  for (const auto& [metric, resource] : sorted(point.bounded_by())) {
    const auto value = lookup(point.metrics(), metric);
    const auto bound = value ? bounds.of(task, point, metric) : std::nullopt;
    if (bound && *value > bound->impossible_gb_per_s) {
      report_impossible(analysis, task, point, metric, bound->standard);
    } else if (bound) {
      *point.add_judgements() = judge(metric, *value, bound->standard);
    }
  }
}

}  // namespace

void judge_by_speed_of_light(Analysis& analysis) {
  CollectiveBounds bounds(analysis);
  for (pb::Task& task : *analysis.run().mutable_tasks()) {
    HostLinkJudgements host_link;
    for (pb::Point& point : *task.mutable_points()) {
      if (task.shared_device() || point.wrong() > 0) {
        continue;
      }
      if (!point.has_device()) {
        judge_collective(analysis, bounds, task, point);
      }
      const pb::Gpu* gpu = analysis.gpu(point.node(), point.device());
      if (gpu != nullptr && find_accelerator(gpu->model()) == nullptr) {
        analysis.note(gpu->model() +
                      " is not in the catalogue, so its peaks are unknown and it is judged by its "
                      "peers; add it with --catalog");
      }
      if (gpu != nullptr && !gpu->partitioned()) {
        judge_device(analysis, task, *gpu, point, host_link);
      }
    }
    judge_host_links(analysis, task, host_link);
  }
}

}  // namespace fabricbench
