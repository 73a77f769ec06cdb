#include "controller/schedule/derived_metrics.h"

#include <algorithm>

#include <cmath>
#include "domain/hardware/accelerators.h"
#include "domain/params.h"

namespace fabricbench {
namespace {

// NVML's counter moves ten times a second, so a shorter window would be mostly rounding.
constexpr std::int64_t kShortestEnergyWindowMs = 1000;

// The board's mean power over the point's window, from its energy counter or else its power
// readings.
std::optional<double> mean_power_w(const pb::PartTelemetry& part, const pb::Point& point) {
  std::vector<pb::TelemetrySample> window;
  std::ranges::copy_if(part.samples(), std::back_inserter(window), [&](const auto& sample) {
    return sample.unix_ms() >= point.started_unix_ms() &&
           sample.unix_ms() <= point.finished_unix_ms();
  });
  if (window.empty() ||
      window.back().unix_ms() - window.front().unix_ms() < kShortestEnergyWindowMs) {
    return std::nullopt;
  }
  if (window.front().has_energy_j() && window.back().energy_j() > window.front().energy_j()) {
    return (window.back().energy_j() - window.front().energy_j()) * 1e3 /
           static_cast<double>(window.back().unix_ms() - window.front().unix_ms());
  }
  double total_w = 0;
  for (const pb::TelemetrySample& sample : window) {
    if (sample.power_w() <= 0) {
      return std::nullopt;
    }
    total_w += sample.power_w();
  }
  return total_w / static_cast<double>(window.size());
}

// Of the point's own GPU, or for a collective of all the task's.
std::optional<double> total_power_w(const pb::Task& task, const pb::Point& point) {
  double total_w = 0;
  std::uint32_t boards = 0;
  for (const pb::PartTelemetry& part : task.telemetry()) {
    const bool counts = point.has_device()
                            ? part.part() == point.device()
                            : part.kind() == pb::PART_KIND_GPU && !task.shared_device();
    if (const auto power_w = counts ? mean_power_w(part, point) : std::nullopt) {
      total_w += *power_w;
      ++boards;
    }
  }
  return boards == (point.has_device() ? 1 : task.ranks()) ? std::optional(total_w) : std::nullopt;
}

bool meets_objectives(const pb::Point& point) {
  const auto within = [&](const char* metric, const char* objective) {
    const auto limit = lookup(point.params(), objective);
    return !limit || lookup(point.metrics(), metric).value_or(HUGE_VAL) <= limit->number() * 1e6;
  };
  return point.wrong() == 0 && within("per_token_us", "objective_s") &&
         within("first_token_us", "first_token_objective_s");
}

}  // namespace

void add_energy(const pb::BenchmarkSpec& benchmark, pb::Task& task) {
  for (pb::Point& point : *task.mutable_points()) {
    const auto power_w = point.continuous_load() ? total_power_w(task, point) : std::nullopt;
    if (!power_w) {
      continue;
    }
    auto& metrics = *point.mutable_metrics();
    metrics["power_w"] = *power_w;
    metrics["energy_j"] =
        *power_w * static_cast<double>(point.finished_unix_ms() - point.started_unix_ms()) / 1e3;
    // A rate is for the time spent working, and the power for all of the time.
    const double duty = lookup(metrics, "duty_percent").value_or(100) / 100;
    for (const pb::MetricSpec& metric : benchmark.metrics()) {
      if (const auto value = lookup(metrics, metric.name()); value && metric.per_watt()) {
        metrics[per_watt_name(metric.name())] = *value * duty / *power_w;
      }
    }
  }
}

void mark_largest_batches(pb::Task& task) {
  std::map<std::string, std::vector<pb::Point*>> sweeps;
  for (pb::Point& point : *task.mutable_points()) {
    if (point.metrics().count("per_token_us") > 0 && point.params().count("objective_s") > 0) {
      Params rest = point.params();
      if (rest.erase("batch") > 0) {
        sweeps[point.device() + format_params(rest)].push_back(&point);
      }
    }
  }
  const auto batch_of = [](const pb::Point* point) {
    return point->params().at("batch").integer();
  };
  for (auto& [key, points] : sweeps) {
    std::ranges::sort(points, std::greater(), batch_of);
    const auto largest = std::ranges::find_if(
        points, [](const pb::Point* point) { return meets_objectives(*point); });
    if (largest == points.end()) {
      points.back()->add_remarks("at some context, not even the smallest batch met the objective");
    } else {
      (*(*largest)->mutable_metrics())["largest_batch_count"] =
          static_cast<double>(batch_of(*largest));
    }
  }
}

void use_datasheet_peak(const pb::Inventory& inventory, pb::Task& task) {
  const bool is_whole_gpu = task.backend() == pb::BACKEND_CUDA && !inventory.gpus().empty() &&
                            !inventory.gpus(0).partitioned();
  const Accelerator* known = is_whole_gpu ? find_accelerator(inventory.gpus(0).model()) : nullptr;
  for (pb::Point& point : *task.mutable_points()) {
    auto& metrics = *point.mutable_metrics();
    if (metrics.count("peak_tflops") == 0 || metrics.count("tflops") == 0) {
      continue;
    }
    const auto peak =
        known != nullptr
            ? lookup(known->peaks, lookup(point.params(), "dtype").value_or(pb::Value()).text())
            : std::nullopt;
    if (peak) {
      metrics["peak_tflops"] = *peak;
      metrics["mfu_percent"] = 100 * metrics.at("tflops") / *peak;
    } else {
      point.add_remarks(
          "no datasheet gives this device's peak, so the MFU is against its best measured product");
    }
  }
}

}  // namespace fabricbench
