#include "engine/analysis/causes.h"

#include <fmt/format.h>

#include <algorithm>

namespace fabricbench {
namespace {

// NVML's clock event reasons.
constexpr std::uint64_t kApplicationClocks = 0x2;
constexpr std::uint64_t kHardwareSlowdown = 0x8;
constexpr std::uint64_t kSoftwareThermalSlowdown = 0x20;
constexpr std::uint64_t kThermalSlowdown = kSoftwareThermalSlowdown | 0x40;
constexpr std::uint64_t kPowerBrake = 0x80;

constexpr std::uint32_t kLoadedPercent = 50;
// A healthy GB200 raises the software thermal flag together with its power cap while it is cold. No
// GPU's limit is near this temperature, even where its memory is the hottest part.
constexpr std::uint32_t kTooColdForSlowdownC = 50;

std::uint64_t credible_reasons(const pb::TelemetrySample& sample) {
  const bool cold = sample.has_temperature_c() && sample.temperature_c() < kTooColdForSlowdownC;
  return cold ? sample.clock_reasons() & ~kSoftwareThermalSlowdown : sample.clock_reasons();
}

// The share of samples, in percent, with one of these reasons. 0 if it is too small to count.
double percent_with_reason(const pb::PartTelemetry& part, std::uint64_t reasons) {
  const auto hits = std::ranges::count_if(part.samples(), [&](const auto& sample) {
    return (credible_reasons(sample) & reasons) != 0;
  });
  const auto known = std::ranges::count_if(part.samples(), &pb::TelemetrySample::has_clock_reasons);
  return hits >= 2 && 10 * hits >= known
             ? 100.0 * static_cast<double>(hits) / static_cast<double>(known)
             : 0;
}

std::optional<Cause> low_power_limit(Analysis& analysis, const pb::Gpu& gpu) {
  double highest_w = 0;
  for (const pb::Node& node : analysis.run().manifest().nodes()) {
    for (const pb::Gpu& other : node.inventory().gpus()) {
      highest_w = std::max(highest_w, other.model() == gpu.model() ? other.power_limit_w() : 0);
    }
  }
  if (!gpu.has_power_limit_w() || gpu.power_limit_w() > 0.98 * highest_w) {
    return std::nullopt;
  }
  return Cause{.text = fmt::format("its power limit is {:.0f} W, against {:.0f} W on its peers",
                                   gpu.power_limit_w(), highest_w),
               .action = "Restore the power limit (nvidia-smi -pl)."};
}

}  // namespace

const pb::PartTelemetry* telemetry_of(const pb::Task& task, const std::string& node,
                                      const std::string& part) {
  const auto found =
      std::ranges::find_if(task.telemetry(), [&](const pb::PartTelemetry& candidate) {
        return candidate.node() == node && candidate.part() == part;
      });
  return found == task.telemetry().end() ? nullptr : &*found;
}

std::optional<Cause> faulty_slowdown(const pb::PartTelemetry& part) {
  if (const double percent = percent_with_reason(part, kThermalSlowdown); percent > 0) {
    const auto hottest =
        std::ranges::max_element(part.samples(), {}, &pb::TelemetrySample::temperature_c);
    return Cause{
        .text = fmt::format("thermal slowdown for {:.0f}% of the test{}", percent,
                            hottest->has_temperature_c()
                                ? fmt::format(", at up to {} C", hottest->temperature_c())
                                : ""),
        .action =
            "Check the GPU's cooling: airflow or coolant, fans, and the seating of its heat sink."};
  }
  if (const double percent = percent_with_reason(part, kPowerBrake); percent > 0) {
    return Cause{.text = fmt::format("power brake for {:.0f}% of the test", percent),
                 .action = "Check the node's power supplies and their feeds."};
  }
  if (const double percent = percent_with_reason(part, kHardwareSlowdown); percent > 0) {
    return Cause{.text = fmt::format("hardware slowdown for {:.0f}% of the test", percent),
                 .action = "Check the GPU's power delivery and cooling."};
  }
  return std::nullopt;
}

PcieLink best_pcie_link(const pb::PartTelemetry& part) {
  PcieLink link;
  for (const pb::TelemetrySample& sample : part.samples()) {
    link.generation = std::max(link.generation, sample.pcie_generation());
    link.width = std::max(link.width, sample.pcie_width());
  }
  return link;
}

std::optional<PcieLink> loaded_pcie_link(const pb::PartTelemetry& part) {
  // Utilisation lags, so the sample that shows load need not be the one that shows the link's best.
  const bool was_loaded = std::ranges::any_of(part.samples(), [](const auto& sample) {
    return sample.utilization_percent() >= kLoadedPercent;
  });
  const PcieLink link = best_pcie_link(part);
  return was_loaded && link.generation > 0 && link.width > 0 ? std::optional(link) : std::nullopt;
}

std::optional<Cause> cause_of_slowness(Analysis& analysis, const pb::Task& task,
                                       const std::string& node, const std::string& device) {
  const pb::Gpu* gpu = analysis.gpu(node, device);
  const pb::PartTelemetry* part = telemetry_of(task, node, device);
  if (gpu == nullptr || part == nullptr) {
    return std::nullopt;
  }
  const bool crosses_pcie = std::ranges::any_of(task.points(), [](const pb::Point& point) {
    return lookup(point.bounded_by(), "bandwidth_gb_per_s") == "pcie";
  });
  if (const auto link = loaded_pcie_link(*part);
      crosses_pcie && link &&
      (link->width < gpu->pcie_max_width() || link->generation < gpu->pcie_max_generation())) {
    return Cause{.text = fmt::format("its PCIe link ran at generation {} x{}", link->generation,
                                     link->width),
                 .action = "Reseat the GPU and its riser, and check the slot's settings."};
  }
  if (auto slowdown = faulty_slowdown(*part)) {
    return slowdown;
  }
  if (percent_with_reason(*part, kApplicationClocks) > 0) {
    return Cause{.text = "its clocks are held down by a setting",
                 .action = "Reset the clock settings (nvidia-smi -rgc, -rac)."};
  }
  return low_power_limit(analysis, *gpu);
}

}  // namespace fabricbench
