// Runs each of a run's diagnoses on its finished probes, and reports what came of it.
#include <fmt/format.h>

#include <algorithm>

#include "common/host_list.h"
#include "common/statistics.h"
#include "common/text.h"
#include "domain/blame_tuning.h"
#include "engine/analysis/fabric_names.h"
#include "engine/analysis/fabric_steps.h"
#include "engine/analysis/passes.h"
#include "engine/fabric/scope.h"

namespace fabricbench {
namespace {

constexpr size_t kNamesListed = 8;

// The slow probes that no hypothesis explains. A hang that did not come again is no fault of any
// part, but it is not hidden either. Wrong data is left for a finding of its own.
void report_outliers(Analysis& analysis, const Diagnosis& diagnosis) {
  size_t slow_once = 0;
  for (size_t i = 0; i < diagnosis.probes().size(); ++i) {
    const Probe& probe = diagnosis.probes()[i];
    if (!probe.is_slow() || diagnosis.explanation().cause_of(i) != nullptr) {
      continue;
    }
    if (!probe.broken) {
      ++slow_once;
    } else if (!probe.has_wrong_data()) {
      analysis.account_for(*probe.task);
      analysis.blame(
          group_part(to_vector(probe.task->nodes())),
          {.severity = pb::SEVERITY_INFO,
           .summary = fmt::format("a probe on rail {} ended badly, and its repeat was good: {}",
                                  probe.rail, probe.task->reason()),
           .action = "Watch for it in later runs.",
           .task = probe.task->id()});
    }
  }
  if (slow_once > 0) {
    analysis.note(fmt::format("{} of {} were slow, and good when repeated", slow_once,
                              count_of(diagnosis.probes().size(), "probe")));
  }
}

// Many fabrics are oversubscribed by design, so this alone is no fault.
void report_oversubscription(Analysis& analysis, const Diagnosis& diagnosis) {
  const FabricMap& map = diagnosis.map();
  std::vector<double> shares;
  for (const Load& load : diagnosis.loads()) {
    const bool declared = load.is_between_switches() && map.switches()[load.a].oversubscription;
    if (load.is_saturated() && !declared && !load.disturbed && load.grade != Grade::slow) {
      shares.push_back(load.carried_gb_per_s / load.offered_gb_per_s);
    }
  }
  const bool uplink_is_blamed =
      std::ranges::any_of(analysis.run().findings(), [](const auto& finding) {
        return finding.kind() == pb::FINDING_KIND_UPLINK && finding.severity() != pb::SEVERITY_INFO;
      });
  if (shares.empty() || uplink_is_blamed || median(shares) > tuning::kOversubscribedShare) {
    return;
  }
  analysis.blame(
      {.kind = pb::FINDING_KIND_CONFIG, .name = "oversubscription"},
      {.severity = pb::SEVERITY_INFO,
       .summary = fmt::format("with all nodes sending to distant ones, the fabric carries "
                              "{:.0f}% of what their NICs can, as it would at {:.1f}:1",
                              100 * median(shares), 1 / median(shares)),
       .action = "Declare the oversubscription in a topology file, to have it judged."});
}

// What this diagnosis could not have found, for want of a topology or by its own rules.
void report_limits(Analysis& analysis, const Diagnosis& diagnosis, const std::vector<int>& rails) {
  const FabricMap& map = diagnosis.map();
  const pb::Topology& topology = analysis.run().manifest().topology();
  if (map.switches().empty() && topology.switches().empty()) {
    analysis.note("no topology was given, so no switch can be named");
  } else if (!map.unplaced().empty()) {
    analysis.note("the topology does not place " +
                  compress_host_list(node_names(map, map.unplaced())));
  }
  if (diagnosis.rules().imported) {
    return;
  }
  if (diagnosis.rules().cross_switch_flows) {
    analysis.note("no uplink was loaded, since the job limits the flows between switches");
  } else if (diagnosis.rules().exhaustive && map.switches().size() > 1) {
    analysis.note("no uplink was judged under load; a diagnosis that is not exhaustive does that");
  }
  if (topology.rails_size() > map.rail_count()) {
    analysis.unmeasured(
        fmt::format("the topology has {}, but the agents have {}; give each agent "
                    "one --interface for each",
                    count_of(topology.rails_size(), "rail"), map.rail_count()));
  }
  if (std::ranges::none_of(rails,
                           [&](int rail) { return map.rail(rail).link_gbit_per_s.has_value(); })) {
    analysis.note("no link speed is known, so a fabric that is slow throughout would not show");
  }
}

void diagnose_scope(Analysis& analysis, const DiagnosisScope& scope) {
  const FabricMap map(scope.nodes, analysis.run().manifest().topology());
  const Diagnosis diagnosis(map, scope.tasks, scope.rules);
  const std::vector<int> rails = map.rails(scope.rail);
  if (rails.empty()) {
    analysis.unmeasured(fmt::format("there is no rail {}: the agents have {}, counting from 0",
                                    scope.rail.value_or(0), map.rail_count()));
    return;
  }
  pb::Fabric fabric;
  blame_unreachable_nodes(analysis, diagnosis);
  // If nothing worked anywhere, the tasks' own reasons say more than any part could.
  if (!diagnosis.nothing_worked()) {
    for (const Blame& blame : gather_blames(diagnosis, rails.size())) {
      report_blame(analysis, diagnosis, blame, fabric);
    }
    report_outliers(analysis, diagnosis);
    report_oversubscription(analysis, diagnosis);
    report_limits(analysis, diagnosis, rails);
  }
  report_disturbances(analysis, diagnosis);
  judge_probes(analysis, diagnosis);
  summarize_fabric(diagnosis, fabric);
  *fabric.mutable_coverage() = coverage_of(diagnosis, rails);
  if (!fabric.coverage().untested().empty() && !scope.rules.imported) {
    analysis.unmeasured("the diagnosis could not test " +
                        join_some(to_vector(fabric.coverage().untested()), "; ", kNamesListed));
  }
  *analysis.run().add_fabrics() = std::move(fabric);
}

// A run that has not finished may not have come to its diagnosis.
int last_step_reached(const pb::Run& run) {
  if (run.state() == pb::RUN_STATE_FINISHED) {
    return run.manifest().job().steps_size();
  }
  return run.tasks().empty() ? 0 : static_cast<int>(run.tasks().rbegin()->step());
}

// One for each backend of each step that is a diagnosis, and one for imported logs.
std::vector<DiagnosisScope> scopes_of(const pb::Run& run) {
  std::vector<DiagnosisScope> scopes;
  if (run.origin() == pb::ORIGIN_IMPORTED) {
    scopes.push_back(scope_of_import(run));
  }
  for (int step = 1; step <= last_step_reached(run); ++step) {
    const pb::Step& job_step = run.manifest().job().steps(step - 1);
    if (job_step.placement() == pb::PLACEMENT_DIAGNOSIS) {
      for (const pb::Variant& variant : job_step.variants()) {
        scopes.push_back(scope_of_step(run, step, variant.backend()));
      }
    }
  }
  return scopes;
}

}  // namespace

void diagnose_fabric(Analysis& analysis) {
  for (const DiagnosisScope& scope : scopes_of(analysis.run())) {
    if (scope.nodes.size() > 1) {
      diagnose_scope(analysis, scope);
    }
  }
}

}  // namespace fabricbench
