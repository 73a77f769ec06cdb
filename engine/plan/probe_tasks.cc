#include "engine/plan/probe_tasks.h"

#include <algorithm>
#include <map>

#include "domain/backend.h"
#include "domain/device_name.h"
#include "domain/job/param_values.h"
#include "domain/job/steps.h"
#include "engine/analysis/fabric_names.h"
#include "engine/fabric/pairing.h"
#include "engine/fabric/scope.h"
#include "engine/fabric/shifts.h"

namespace fabricbench {
namespace {

pb::Controls probe_controls(const pb::Variant& variant) {
  pb::Controls controls = variant.controls();
  if (!controls.has_timeout_s()) {
    // A starved flow under load needs several budgets for its fewest samples.
    const double case_s = gate_patience_s(controls) +
                          std::max<double>(5 * controls.budget_s(), controls.iterations());
    controls.set_timeout_s(controls.start_timeout_s() +
                           (static_cast<double>(expand_cases(variant).size()) * case_s));
  }
  return controls;
}

absl::flat_hash_map<FabricPart, int> uplink_recency(const Layout& layout,
                                                    const pb::Manifest& manifest) {
  std::map<std::string, int> places;
  for (const std::string& name : manifest.uplinks_by_age()) {
    places.emplace(name, places.size() + 1);
  }
  absl::flat_hash_map<FabricPart, int> recency;
  if (places.empty()) {
    return recency;
  }
  for (int group = 0; group < std::ssize(layout.switches()); ++group) {
    for (int rail = 0; rail < layout.rail_count(); ++rail) {
      recency[uplink_part(group, rail)] =
          lookup(places, switch_name(layout, group, rail) + "/uplink").value_or(0);
    }
  }
  return recency;
}

void add_end(const pb::Node& node, const pb::Rail& rail, pb::Task& task) {
  task.add_nodes(node.name());
  pb::Rank& rank = *task.add_rank_details();
  rank.set_rank(task.rank_details_size() - 1);
  rank.set_node(node.name());
  rank.set_interface(rail.interface());
  rank.set_device(kHostDevice);
  if (runs_on_gpus(task.backend())) {
    const auto& gpus = node.inventory().gpus();
    const auto nearest = std::ranges::find(gpus, rail.gpu(), &pb::Gpu::index);
    const pb::Gpu& gpu = nearest != gpus.end() ? *nearest : gpus[0];
    rank.set_device(device_name(gpu));
    rank.set_gpu_uuid(gpu.uuid());
    task.set_shared_device(task.shared_device() || node.inventory().shares_gpu());
  }
}

}  // namespace

std::vector<pb::Task> next_probes(const pb::Run& run, std::uint32_t step, pb::Backend backend,
                                  const std::vector<const pb::Node*>& usable) {
  const DiagnosisScope scope = scope_of_step(run, step, backend);
  const Layout layout(scope.nodes, run.manifest().topology());
  RoundSetting setting{.seed = run.manifest().job().seed(),
                       .available = std::vector<bool>(layout.node_count()),
                       .uses_gpus = runs_on_gpus(backend),
                       .uplink_recency = uplink_recency(layout, run.manifest())};
  for (const pb::Node* node : usable) {
    setting.available[layout.find_node(node->name())] = true;
  }

  const pb::Step& planned = run.manifest().job().steps(static_cast<int>(step) - 1);
  const pb::Controls controls = probe_controls(variant_for(planned, backend));
  const Diagnosis diagnosis(layout, scope.tasks, scope.rules);
  std::vector<Pairing> pairings;
  for (const Shift& shift : shifts_in_turn(layout, backend, scope.rail, scope.tasks)) {
    setting.number = shift.rounds_done + 1;
    setting.rails = shift.rails;
    pairings = next_pairings(diagnosis, setting);
    if (!pairings.empty()) {
      break;
    }
  }
  std::vector<pb::Task> tasks;
  tasks.reserve(pairings.size());
  for (const Pairing& pairing : pairings) {
    pb::Task& task = tasks.emplace_back();
    task.set_step(step);
    task.set_benchmark(planned.benchmark());
    task.set_backend(backend);
    task.set_ranks(2);
    task.set_rail(pairing.rail);
    task.set_under_load(pairing.under_load);
    *task.mutable_controls() = controls;
    for (const int node : {pairing.a, pairing.b}) {
      add_end(layout.node(node), *layout.port(node, pairing.rail), task);
    }
    task.set_shared_host(layout.node(pairing.a).inventory().host_id() ==
                         layout.node(pairing.b).inventory().host_id());
  }
  return tasks;
}

}  // namespace fabricbench
