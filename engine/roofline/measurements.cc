#include "engine/roofline/measurements.h"

#include <algorithm>
#include <set>

#include "common/statistics.h"
#include "common/units.h"
#include "domain/backend.h"
#include "domain/device_name.h"
#include "domain/result_keys.h"

namespace fabricbench::sizing {
namespace {

// Readings of one quantity, by the case that they were taken in.
using Readings = std::map<std::string, std::vector<double>>;

// A smaller all-reduce within a node shows latency, and not the links' bandwidth.
constexpr auto kLinkFillingBytes = static_cast<std::int64_t>(64 * kMiB);

// By type; the cases are shapes.
using MatrixReadings = std::map<std::string, Readings>;

struct DeviceReadings {
  bool is_gpu = false;
  std::set<std::pair<std::string, std::string>> parts;
  MatrixReadings burst_tflops;
  MatrixReadings sustained_tflops;
  MatrixReadings tflops_per_w;
  // By size.
  std::map<std::int64_t, Readings> memory;
  bool memory_saturated = false;
  Readings host;
  Readings network;
  Readings link;
  Readings launch;
};

std::optional<double> best_median(const Readings& readings) {
  std::optional<double> best;
  for (const auto& [name, values] : readings) {
    best = std::max(best.value_or(0), median(values));
  }
  return best;
}

std::map<std::string, double> best_by_dtype(const MatrixReadings& readings) {
  std::map<std::string, double> best;
  for (const auto& [dtype, shapes] : readings) {
    best[dtype] = best_median(shapes).value_or(0);
  }
  return best;
}

void add_reading(const pb::Point& point, const std::string& metric, Readings& readings,
                 double scale = 1) {
  if (const double value = lookup(point.metrics(), metric).value_or(0); value > 0) {
    readings[format_params(point.params())].push_back(value * scale);
  }
}

void add_matrix_reading(const pb::Point& point, const std::string& metric,
                        MatrixReadings& readings) {
  if (const double value = lookup(point.metrics(), metric).value_or(0); value > 0) {
    const std::string& dtype = param_or_empty(point.params(), param_key::kDtype).text();
    const std::string& shape = param_or_empty(point.params(), param_key::kShape).text();
    readings[dtype][shape].push_back(value);
  }
}

bool counts_toward(const pb::CeilingSpec& ceiling, const pb::Point& point) {
  return std::ranges::all_of(ceiling.only_at(), [&](const pb::Sweep& allowed) {
    const auto given = lookup(point.params(), allowed.key());
    return !given || std::ranges::any_of(allowed.values(), [&](const pb::Value& value) {
      return same_value(value, *given);
    });
  });
}

void add_to_ceiling(const pb::Task& task, const pb::Point& point, const pb::MetricSpec& metric,
                    DeviceReadings& device) {
  const std::string& name = metric.name();
  switch (metric.measures().ceiling()) {
    case pb::CEILING_MATRIX_RATE:
      if (metric.sustained()) {
        add_matrix_reading(point, name, device.sustained_tflops);
        add_matrix_reading(point, per_watt_name(name), device.tflops_per_w);
      } else {
        add_matrix_reading(point, name, device.burst_tflops);
      }
      break;
    case pb::CEILING_MEMORY_BANDWIDTH:
      add_reading(point, name, device.memory[size_bytes_of(point.params())]);
      device.memory_saturated |= is_bounded_by(point, bounded_by::kMemory);
      break;
    case pb::CEILING_HOST_BANDWIDTH:
      add_reading(point, name, device.host);
      break;
    case pb::CEILING_LAUNCH_TIME:
      add_reading(point, name, device.launch);
      break;
    case pb::CEILING_ALL_REDUCE_BANDWIDTH:
      if (task.nodes_size() > 1) {
        add_reading(point, name, device.network,
                    static_cast<double>(task.nodes_size()) / task.ranks());
      } else if (size_bytes_of(point.params()) >= kLinkFillingBytes) {
        add_reading(point, name, device.link);
      }
      break;
    default:
      // A newer release may declare a ceiling that this one has no use for.
      break;
  }
}

void add_point(const pb::BenchmarkSpec& benchmark, const pb::Task& task, const pb::Point& point,
               DeviceReadings& device) {
  for (const pb::MetricSpec& metric : benchmark.metrics()) {
    if (metric.has_measures() && counts_toward(metric.measures(), point)) {
      add_to_ceiling(task, point, metric, device);
    }
  }
}

// Empty where the inventory does not say.
std::string model_of(const pb::Inventory& inventory, pb::Backend backend,
                     const std::string& device) {
  if (!runs_on_gpus(backend)) {
    return inventory.cpu().model().empty() ? "CPU" : inventory.cpu().model();
  }
  const auto gpu = std::ranges::find(inventory.gpus(), device, device_name);
  return gpu == inventory.gpus().end() ? "" : gpu->model() + (gpu->partitioned() ? " slice" : "");
}

MeasuredDevice summarise_device(const std::string& name, const DeviceReadings& readings) {
  MeasuredDevice device{.name = name,
                        .is_gpu = readings.is_gpu,
                        .burst_tflops = best_by_dtype(readings.burst_tflops),
                        .sustained_tflops = best_by_dtype(readings.sustained_tflops),
                        .tflops_per_w = best_by_dtype(readings.tflops_per_w),
                        .host_gb_per_s = best_median(readings.host),
                        .network_gb_per_s = best_median(readings.network),
                        .link_gb_per_s = best_median(readings.link),
                        .launch_us = best_median(readings.launch)};
  for (const auto& [dtype, shapes] : readings.burst_tflops) {
    for (const auto& [shape, values] : shapes) {
      if (!shape.empty()) {
        device.gemms.push_back({dtype, parse_shape(shape), median(values)});
      }
    }
  }
  std::ranges::stable_sort(device.gemms, {}, [](const MeasuredGemm& gemm) {
    return std::pair(gemm.dtype, gemm.shape.operations());
  });
  if (!readings.memory.empty()) {
    device.memory_gb_per_s = best_median(readings.memory.rbegin()->second);
    device.memory_may_be_cached = !readings.memory_saturated;
  }
  return device;
}

}  // namespace

std::vector<MeasuredDevice> measured_devices(const pb::Run& run) {
  std::map<std::string, const pb::Inventory*> inventories;
  for (const pb::Node& node : run.manifest().nodes()) {
    inventories[node.name()] = &node.inventory();
  }
  std::map<std::string, DeviceReadings> by_model;
  for (const pb::Task& task : run.tasks()) {
    if (task.shared_device()) {
      continue;
    }
    const pb::Rank& first =
        task.rank_details().empty() ? pb::Rank::default_instance() : task.rank_details(0);
    const pb::BenchmarkSpec& benchmark = benchmark_of(run, task);
    for (const pb::Point& point : task.points()) {
      const std::string& node = point.has_device() ? point.node() : first.node();
      const std::string& part = point.has_device() ? point.device() : first.device();
      const auto inventory = lookup(inventories, node);
      const std::string name = inventory ? model_of(**inventory, task.backend(), part) : "";
      if (!name.empty() && point.wrong() == 0) {
        DeviceReadings& device = by_model[name];
        device.is_gpu = runs_on_gpus(task.backend());
        device.parts.emplace(node, part);
        add_point(benchmark, task, point, device);
      }
    }
  }
  std::vector<MeasuredDevice> devices;
  devices.reserve(by_model.size());
  for (const auto& [name, readings] : by_model) {
    devices.push_back(summarise_device(name, readings));
  }
  std::ranges::stable_sort(devices, std::greater(), [&](const MeasuredDevice& device) {
    return std::pair(device.is_gpu, by_model.at(device.name).parts.size());
  });
  return devices;
}

}  // namespace fabricbench::sizing
