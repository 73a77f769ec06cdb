#include "engine/plan/probe_tasks.h"

#include <algorithm>

#include "domain/backend.h"
#include "domain/device_name.h"
#include "domain/flows.h"
#include "domain/job/param_values.h"
#include "domain/job/steps.h"

namespace fabricbench {
namespace {

// A starved flow under load needs several budgets for its fewest samples.
constexpr double kBudgetsForACase = 5;
// A flow measures its rate, and then for less than as long its losses.
constexpr double kBudgetsForAFlow = 2;

}  // namespace

ProbeTasks::ProbeTasks(const pb::Manifest& manifest, std::uint32_t step, pb::Backend backend,
                       const FabricMap& map)
    : step_(step),
      spec_(manifest.job().steps(static_cast<int>(step) - 1)),
      variant_(variant_for(spec_, backend)),
      cases_(expand_cases(variant_).size()),
      map_(map),
      borrowed_(manifest.borrowed_nodes().begin(), manifest.borrowed_nodes().end()) {}

pb::Task ProbeTasks::with_library(const Pairing& pairing) const {
  pb::Task task;
  *task.mutable_controls() = variant_.controls();
  task.mutable_controls()->set_transport(library_transport(variant_.backend()));
  describe(pairing, task);
  return task;
}

pb::Task ProbeTasks::direct(const Pairing& pairing, pb::ProbeTransport transport,
                            pb::FlowPlan plan) const {
  pb::Task task;
  *task.mutable_controls() = variant_.controls();
  task.mutable_controls()->set_transport(transport);
  *task.mutable_flow_plan() = std::move(plan);
  describe(pairing, task);
  return task;
}

void ProbeTasks::describe(const Pairing& pairing, pb::Task& task) const {
  task.set_step(step_);
  task.set_benchmark(spec_.benchmark());
  task.set_backend(variant_.backend());
  task.set_ranks(2);
  task.set_rail(pairing.rail);
  task.set_under_load(pairing.under_load);
  if (!task.controls().has_timeout_s()) {
    task.mutable_controls()->set_timeout_s(task.controls().start_timeout_s() + time_needed_s(task));
  }
  add_end(pairing.a, pairing.rail, task);
  add_end(pairing.b, pairing.rail, task);
  task.set_shared_host(map_.node(pairing.a).inventory().host_id() ==
                       map_.node(pairing.b).inventory().host_id());
}

void ProbeTasks::add_end(int node, int rail, pb::Task& task) const {
  const pb::Node& own = map_.node(node);
  task.add_nodes(own.name());
  pb::Rank& rank = *task.add_rank_details();
  rank.set_rank(task.rank_details_size() - 1);
  rank.set_node(own.name());
  rank.set_interface(map_.port(node, rail)->interface());
  rank.set_device(kHostDevice);
  if (borrowed_.contains(own.name())) {
    rank.set_borrowed(true);
  }
  const bool needs_device =
      !task.has_flow_plan() || uses_device_memory(task.controls().transport(), task.flow_plan());
  if (runs_on_gpus(task.backend()) && needs_device) {
    const auto& gpus = own.inventory().gpus();
    const auto nearest = std::ranges::find(gpus, map_.port(node, rail)->gpu(), &pb::Gpu::index);
    const pb::Gpu& gpu = nearest != gpus.end() ? *nearest : gpus[0];
    rank.set_device(device_name(gpu));
    rank.set_gpu_uuid(gpu.uuid());
    task.set_shared_device(task.shared_device() || own.inventory().shares_gpu());
  }
}

double ProbeTasks::time_needed_s(const pb::Task& task) const {
  const pb::Controls& controls = task.controls();
  const pb::FlowPlan& plan = task.flow_plan();
  if (only_traces(plan)) {
    // It traces twice if routes change meanwhile.
    return 3 * trace_patience_s(controls);
  }
  double case_s = gate_patience_s(task) +
                  std::max<double>(kBudgetsForACase * controls.budget_s(), controls.iterations());
  if (plan.pattern() == pb::FLOW_PATTERN_SWEEP) {
    const std::uint32_t labels = plan.flows(0).labels();
    const double label_s =
        (kBudgetsForAFlow * sweep_slice_s(controls, labels)) + kDeadFlowPatienceS;
    case_s += labels * (label_s + (kSweepRepeats * controls.budget_s()));
  } else if (task.has_flow_plan()) {
    case_s = plan.turns() * (case_s + kDeadFlowPatienceS);
  }
  return static_cast<double>(cases_) * case_s;
}

double gate_patience_s(const pb::Task& probe) {
  const double starting_s = probe.controls().start_timeout_s() / 4;
  if (!probe.has_flow_plan()) {
    return starting_s;
  }
  // One that has no flow in a turn waits through all of the others' flows, also a dead one.
  return starting_s + (kBudgetsForAFlow * probe.controls().budget_s()) + kDeadFlowPatienceS;
}

}  // namespace fabricbench
