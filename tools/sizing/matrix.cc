#include "tools/sizing/matrix.h"

#include <algorithm>

#include "domain/hardware/accelerators.h"
#include "engine/roofline/measurements.h"

namespace fabricbench::sizing {
namespace {

pb::AcceleratorEntry matrix_entry(const Accelerator& accelerator) {
  pb::AcceleratorEntry entry;
  entry.set_name(accelerator.name);
  entry.set_vendor(accelerator.vendor);
  entry.set_source(accelerator.source);
  for (const std::string& dtype : peak_dtypes()) {
    const auto peak = lookup(accelerator.peaks, dtype);
    if (peak) {
      (*entry.mutable_peak_tflops())[dtype] = *peak;
    }
    if (peak && accelerator.power_w) {
      (*entry.mutable_peak_tflops_per_w())[dtype] = *peak / *accelerator.power_w;
    }
  }
  if (accelerator.memory_gb) {
    entry.set_memory_gb(*accelerator.memory_gb);
  }
  if (const auto memory = lookup(accelerator.peaks, "memory")) {
    entry.set_memory_gb_per_s(*memory);
  }
  if (const auto link = accelerator.link_gb_per_s()) {
    entry.set_link_gb_per_s(*link);
  }
  if (accelerator.power_w) {
    entry.set_power_w(*accelerator.power_w);
  }
  if (accelerator.gemm_share) {
    entry.set_gemm_share(*accelerator.gemm_share);
  }
  return entry;
}

}  // namespace

pb::AcceleratorMatrix accelerator_matrix(const std::vector<std::string>& names) {
  pb::AcceleratorMatrix matrix;
  for (const std::string& name : names) {
    const Accelerator& accelerator = accelerator_called(name);
    if (std::ranges::count(matrix.accelerators(), accelerator.name, &pb::AcceleratorEntry::name) ==
        0) {
      *matrix.add_accelerators() = matrix_entry(accelerator);
    }
  }
  if (names.empty()) {
    for (const Accelerator& accelerator : known_accelerators()) {
      *matrix.add_accelerators() = matrix_entry(accelerator);
    }
  }
  return matrix;
}

void add_measurements(const pb::Run& run, pb::AcceleratorMatrix& matrix) {
  if (run.origin() == pb::ORIGIN_SIMULATED) {
    return;
  }
  auto& entries = *matrix.mutable_accelerators();
  for (const MeasuredDevice& device : measured_devices(run)) {
    const auto entry = std::ranges::find(entries, device.name, &pb::AcceleratorEntry::name);
    if (entry == entries.end()) {
      continue;
    }
    bool added = false;
    for (const auto& [figures, known] :
         {std::pair(&device.burst_tflops, entry->mutable_measured_tflops()),
          {&device.sustained_tflops, entry->mutable_measured_sustained_tflops()},
          {&device.tflops_per_w, entry->mutable_measured_tflops_per_w()}}) {
      for (const auto& [dtype, value] : *figures) {
        added |= known->insert({dtype, value}).second;
      }
    }
    if (device.memory_gb_per_s && !device.memory_may_be_cached &&
        !entry->has_measured_memory_gb_per_s()) {
      entry->set_measured_memory_gb_per_s(*device.memory_gb_per_s);
      added = true;
    }
    if (added) {
      entry->add_measured_in_runs(run.id());
    }
  }
}

}  // namespace fabricbench::sizing
