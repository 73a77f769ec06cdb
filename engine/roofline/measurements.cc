#include "engine/roofline/measurements.h"

#include <algorithm>
#include <set>

#include "common/statistics.h"
#include "common/units.h"
#include "domain/device_name.h"

namespace fabricbench::planning {
namespace {

// Readings of one quantity, by the case that they were taken in.
using Readings = std::map<std::string, std::vector<double>>;

struct DeviceReadings {
  bool is_gpu = false;
  std::set<std::pair<std::string, std::string>> parts;
  // By metric, then type; the cases are shapes.
  std::map<std::string, std::map<std::string, Readings>> gemm;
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

pb::Value param_of(const pb::Point& point, const std::string& key) {
  return lookup(point.params(), key).value_or(pb::Value());
}

void add_reading(const pb::Point& point, const std::string& metric, Readings& readings,
                 double scale = 1) {
  if (const double value = lookup(point.metrics(), metric).value_or(0); value > 0) {
    readings[format_params(point.params())].push_back(value * scale);
  }
}

void add_point(const pb::Task& task, const pb::Point& point, DeviceReadings& device) {
  const std::string& benchmark = task.benchmark();
  if (benchmark == "gemm" || benchmark == "gemm_shapes" || benchmark == "burn") {
    for (const char* metric : {"tflops", "sustained_tflops", "sustained_tflops_per_w"}) {
      if (const double value = lookup(point.metrics(), metric).value_or(0); value > 0) {
        device.gemm[metric][param_of(point, "dtype").text()][param_of(point, "shape").text()]
            .push_back(value);
      }
    }
  } else if (benchmark == "memory_bandwidth") {
    add_reading(point, "bandwidth_gb_per_s",
                device.memory[param_of(point, "size_bytes").integer()]);
    device.memory_saturated |= !point.bounded_by().empty();
  } else if (benchmark == "host_transfer" && param_of(point, "direction").text() != "both") {
    add_reading(point, "bandwidth_gb_per_s", device.host);
  } else if (benchmark == "launch_latency" && param_of(point, "mode").text() == "launch") {
    add_reading(point, "time_us", device.launch);
  } else if (benchmark == "all_reduce" && task.nodes_size() > 1) {
    add_reading(point, "busbw_gb_per_s", device.network,
                static_cast<double>(task.nodes_size()) / task.ranks());
  } else if (benchmark == "all_reduce" &&
             param_of(point, "size_bytes").integer() >= static_cast<std::int64_t>(64 * kMiB)) {
    add_reading(point, "busbw_gb_per_s", device.link);
  }
}

// Empty where the inventory does not say.
std::string model_of(const pb::Inventory& inventory, bool is_gpu, const std::string& device) {
  if (!is_gpu) {
    return inventory.cpu().model().empty() ? "CPU" : inventory.cpu().model();
  }
  const auto gpu = std::ranges::find(inventory.gpus(), device, device_name);
  return gpu == inventory.gpus().end() ? "" : gpu->model() + (gpu->partitioned() ? " slice" : "");
}

MeasuredDevice summarise_device(const std::string& name, DeviceReadings& readings) {
  MeasuredDevice device{.name = name,
                        .is_gpu = readings.is_gpu,
                        .host_gb_per_s = best_median(readings.host),
                        .network_gb_per_s = best_median(readings.network),
                        .link_gb_per_s = best_median(readings.link),
                        .launch_us = best_median(readings.launch)};
  for (const auto& [metric, best] : {std::pair("tflops", &device.burst_tflops),
                                     {"sustained_tflops", &device.sustained_tflops},
                                     {"sustained_tflops_per_w", &device.tflops_per_w}}) {
    for (const auto& [dtype, shapes] : readings.gemm[metric]) {
      (*best)[dtype] = *best_median(shapes);
    }
  }
  for (const auto& [dtype, shapes] : readings.gemm["tflops"]) {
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
    const bool is_gpu = task.backend() == pb::BACKEND_CUDA;
    for (const pb::Point& point : task.points()) {
      const std::string& node = point.has_device() ? point.node() : first.node();
      const std::string& part = point.has_device() ? point.device() : first.device();
      const auto inventory = lookup(inventories, node);
      const std::string name = inventory ? model_of(**inventory, is_gpu, part) : "";
      if (!name.empty() && point.wrong() == 0) {
        DeviceReadings& device = by_model[name];
        device.is_gpu = is_gpu;
        device.parts.emplace(node, part);
        add_point(task, point, device);
      }
    }
  }
  std::vector<MeasuredDevice> devices;
  devices.reserve(by_model.size());
  for (auto& [name, readings] : by_model) {
    devices.push_back(summarise_device(name, readings));
  }
  std::ranges::stable_sort(devices, std::greater(), [&](const MeasuredDevice& device) {
    return std::pair(device.is_gpu, by_model.at(device.name).parts.size());
  });
  return devices;
}

}  // namespace fabricbench::planning
