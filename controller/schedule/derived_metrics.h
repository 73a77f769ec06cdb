// Metrics that no single worker can know. They are added before a task is stored.
#pragma once

#include "common/names.h"
#include "proto/result.pb.h"

namespace fabricbench {

// Power, energy and rates for each watt, for points of unbroken load whose GPUs all have readings.
void add_energy(const pb::BenchmarkSpec& benchmark, pb::Task& task);

// Works out the metrics that the benchmark declares with a LargestSpec.
void mark_largest(const pb::BenchmarkSpec& benchmark, pb::Task& task);

// Puts the datasheet's peak in place of the one that a training step measured, where the GPU is in
// the catalogue.
void use_datasheet_peak(const pb::Inventory& inventory, pb::Task& task);

}  // namespace fabricbench
