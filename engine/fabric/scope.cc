#include "engine/fabric/scope.h"

#include <set>

#include "domain/blame_tuning.h"
#include "domain/job/steps.h"

namespace fabricbench {

DiagnosisScope scope_of_step(const pb::Run& run, std::uint32_t step, pb::Backend backend) {
  const pb::Step& job_step = run.manifest().job().steps(static_cast<int>(step) - 1);
  const pb::Controls& controls = variant_for(job_step, backend).controls();
  DiagnosisScope scope{.rules = {.tolerance = controls.tolerance_percent() / 100,
                                 .exhaustive = controls.exhaustive()}};
  if (run.manifest().job().has_cross_switch_flows()) {
    scope.rules.cross_switch_flows = run.manifest().job().cross_switch_flows();
  }
  if (controls.has_rail()) {
    scope.rail = static_cast<int>(controls.rail());
  }
  for (const pb::Node& node : run.manifest().nodes()) {
    if (node.has_inventory() && backend_for(job_step, node) == backend) {
      scope.nodes.push_back(&node);
    }
  }
  std::set<std::string> yielded_nodes;
  for (const pb::Task& task : run.tasks()) {
    for (const pb::Rank& rank : task.rank_details()) {
      if (rank.yielded() && task.step() <= step && yielded_nodes.insert(rank.node()).second) {
        scope.rules.yielded_ranks.push_back(&rank);
      }
    }
    if (task.step() == step && task.backend() == backend && task.has_rail()) {
      scope.tasks.push_back(&task);
    }
  }
  return scope;
}

DiagnosisScope scope_of_import(const pb::Run& run) {
  DiagnosisScope scope{.rules = {.tolerance = tuning::kImportToleranceShare, .imported = true}};
  std::set<std::string> names;
  for (const pb::Task& task : run.tasks()) {
    if (task.nodes_size() == 2) {
      scope.tasks.push_back(&task);
      names.insert(task.nodes().begin(), task.nodes().end());
    }
  }
  for (const pb::Node& node : run.manifest().nodes()) {
    if (names.contains(node.name())) {
      scope.nodes.push_back(&node);
    }
  }
  return scope;
}

}  // namespace fabricbench
