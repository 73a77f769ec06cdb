#pragma once

#include <cstdint>
#include <vector>

#include "domain/job/steps.h"
#include "domain/params.h"

namespace fabricbench {

// Nodes of a manifest that share a backend.
using NodeGroup = std::vector<const pb::Node*>;

// One step of a manifest's job, with what planning it has to look up.
struct PlannedStep {
  // `step_number` counts from 1.
  PlannedStep(const pb::Manifest& run_manifest, std::uint32_t step_number)
      : manifest(run_manifest),
        number(step_number),
        spec(manifest.job().steps(static_cast<int>(number) - 1)),
        benchmark(*find_benchmark(manifest.catalog(), spec.benchmark())) {}

  pb::Backend backend_of(const pb::Node& node) const { return backend_for(spec, node); }
  const pb::Variant& variant_of(const pb::Node& node) const {
    return variant_for(spec, backend_of(node));
  }

  const pb::Manifest& manifest;
  std::uint32_t number;
  const pb::Step& spec;
  const pb::BenchmarkSpec& benchmark;
};

}  // namespace fabricbench
