#pragma once

#include "engine/fabric/diagnosis.h"

namespace fabricbench {

// The nodes and tasks of a run that belong to one diagnosis. The run must outlast it.
struct DiagnosisScope {
  std::vector<const pb::Node*> nodes;
  std::vector<const pb::Task*> tasks;
  ProbeRules rules;
  // Only this rail is tested.
  std::optional<int> rail;
};

// Steps count from 1.
DiagnosisScope scope_of_step(const pb::Run& run, std::uint32_t step, pb::Backend backend);
// All imported runs on two nodes, whatever their collective.
DiagnosisScope scope_of_import(const pb::Run& run);

}  // namespace fabricbench
