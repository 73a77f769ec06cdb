#include <fmt/format.h>

#include <algorithm>

#include "common/host_list.h"
#include "common/text.h"
#include "common/units.h"
#include "engine/analysis/fabric_findings.h"
#include "engine/analysis/fabric_names.h"
#include "engine/analysis/passes.h"
#include "engine/fabric/standards.h"

namespace fabricbench {
namespace {

constexpr size_t kNamesListed = 8;

void judge_probe(const PathStandard& standard, const Probe& probe, pb::Task& task) {
  const pb::Point* imported = task.has_source() ? largest_point(task) : nullptr;
  const std::string metric = task.has_source() ? "busbw_gb_per_s" : "bandwidth_gb_per_s";
  for (pb::Point& point : *task.mutable_points()) {
    const auto measured = lookup(point.metrics(), metric);
    if (!measured || (imported != nullptr && imported != &point)) {
      continue;
    }
    pb::Judgement& judgement = *point.add_judgements();
    judgement.set_metric(metric);
    judgement.set_reference(standard.reference);
    judgement.set_measured(*measured);
    judgement.set_expected(*standard.expected_gb_per_s);
    judgement.set_limit(*standard.expected_gb_per_s * probe.fault_below);
    judgement.set_met(*measured >= judgement.limit());
    judgement.set_basis(standard.basis);
  }
}

void judge_probes(Analysis& analysis, const Diagnosis& diagnosis) {
  size_t unjudged = 0;
  for (const Probe& probe : diagnosis.probes()) {
    const PathStandard& standard = diagnosis.set().standards[probe.standard];
    if (standard.expected_gb_per_s && !probe.broken && probe.grade != Grade::unclear) {
      // Tasks count from 1, in order.
      judge_probe(standard, probe,
                  *analysis.run().mutable_tasks(static_cast<int>(probe.task->id()) - 1));
    }
    unjudged += standard.expected_gb_per_s || probe.broken || probe.excused ? 0 : 1;
  }
  if (unjudged > 0 && !diagnosis.set().rules.imported && !diagnosis.set().lacks_bandwidth) {
    const std::string line = fmt::format(
        "the speed of {} was not judged: they ran within one host, or have no like "
        "paths and no link speed",
        count_of(unjudged, "probe"));
    analysis.run().manifest().job().strict() ? analysis.unmeasured(line) : analysis.note(line);
  }
}

// A hang that did not come again is no fault of any part, but it is not hidden either.
void report_one_offs(Analysis& analysis, const Diagnosis& diagnosis) {
  size_t slow_once = 0;
  for (size_t i = 0; i < diagnosis.probes().size(); ++i) {
    const Probe& probe = diagnosis.probes()[i];
    if (!probe.is_slow() || diagnosis.of_probes().explained_by[i] != kNone) {
      continue;
    }
    slow_once += probe.broken ? 0 : 1;
    if (probe.broken && std::ranges::none_of(probe.task->points(), &pb::Point::wrong)) {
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
  const Layout& layout = diagnosis.layout();
  std::vector<double> shares;
  for (const Load& load : diagnosis.loads()) {
    const bool declared = load.a != kNone && layout.switches()[load.a].oversubscription;
    if (load.is_saturated() && !declared && !load.disturbed && load.grade != Grade::slow) {
      shares.push_back(load.carried_gb_per_s / load.offered_gb_per_s);
    }
  }
  const bool explained = std::ranges::any_of(analysis.run().findings(), [](const auto& finding) {
    return finding.kind() == pb::FINDING_KIND_UPLINK && finding.severity() != pb::SEVERITY_INFO;
  });
  if (shares.empty() || explained || median(shares) > 0.85) {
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

void report_conditions(Analysis& analysis, const Diagnosis& diagnosis,
                       const std::vector<int>& rails) {
  const Layout& layout = diagnosis.layout();
  const pb::Topology& topology = analysis.run().manifest().topology();
  if (layout.switches().empty() && topology.switches().empty()) {
    analysis.note("no topology was given, so no switch can be named");
  } else if (!layout.unplaced().empty()) {
    std::vector<std::string> names;
    for (const int node : layout.unplaced()) {
      names.push_back(layout.node(node).name());
    }
    analysis.note("the topology does not place " + compress_host_list(names));
  }
  if (diagnosis.set().rules.imported) {
    return;
  }
  if (diagnosis.set().rules.cross_switch_flows) {
    analysis.note("no uplink was loaded, since the job limits the flows between switches");
  } else if (diagnosis.set().rules.exhaustive && layout.switches().size() > 1) {
    analysis.note("no uplink was judged under load; a diagnosis that is not exhaustive does that");
  }
  if (topology.rails_size() > layout.rail_count()) {
    analysis.unmeasured(
        fmt::format("the topology has {}, but the agents have {}; give each agent "
                    "one --interface for each",
                    count_of(topology.rails_size(), "rail"), layout.rail_count()));
  }
  if (std::ranges::none_of(
          rails, [&](int rail) { return layout.rail(rail).link_gbit_per_s.has_value(); })) {
    analysis.note("no link speed is known, so a fabric that is slow throughout would not show");
  }
}

// A node whose only way to the controller is cut cannot be probed; that it fell silent is the
// evidence.
void blame_unreachable_nodes(Analysis& analysis, const Diagnosis& diagnosis) {
  const Layout& layout = diagnosis.layout();
  std::map<int, std::vector<FabricPart>> ports_by_leaf;
  for (int node = 0; node < layout.node_count(); ++node) {
    for (int rail = 0; rail < layout.rail_count() && layout.node(node).unreachable(); ++rail) {
      if (const pb::Rail* port = layout.port(node, rail);
          port != nullptr && port->carries_control()) {
        ports_by_leaf[layout.leaf(node)].push_back(port_part(node, rail));
      }
    }
  }
  const auto blame = [&](const FabricPart& part, const Part& rival, const std::string& summary) {
    const Part named = name_part(diagnosis, part, false, false);
    pb::Finding& finding =
        analysis.blame(named, {.severity = pb::SEVERITY_FAIL,
                               .summary = summary,
                               .action = fabric_action({.part = part}, named.kind, false)});
    pb::Alternative& alternative = *finding.add_alternatives();
    alternative.set_kind(rival.kind);
    alternative.set_part(rival.name);
  };
  for (const auto& [leaf, ports] : ports_by_leaf) {
    const size_t members =
        leaf == kNone ? layout.unplaced().size() : layout.switches()[leaf].nodes.size();
    const int rail = ports.front().rail;
    if (leaf != kNone && ports.size() == members && members > 1 && layout.switches().size() > 1) {
      blame(uplink_part(leaf, rail),
            name_part(diagnosis, {FabricPartKind::switches, leaf, 0, rail}, false, false),
            "every node behind it has stopped answering on the network");
    } else if (ports.size() == 1 || 2 * ports.size() < members) {
      for (const FabricPart& port : ports) {
        blame(port, device_part(layout.node(port.a).name(), "host"),
              "nothing gets through: the node has stopped answering on this link, while others do");
      }
    }
  }
}

void diagnose_scope(Analysis& analysis, const DiagnosisScope& scope) {
  const Layout layout(scope.nodes, analysis.run().manifest().topology());
  const Diagnosis diagnosis(layout, scope.tasks, scope.rules);
  std::vector<int> rails;
  for (int rail = 0; rail < layout.rail_count(); ++rail) {
    if (scope.rail.value_or(rail) == rail) {
      rails.push_back(rail);
    }
  }
  if (rails.empty()) {
    analysis.unmeasured(fmt::format("there is no rail {}: the agents have {}, counting from 0",
                                    scope.rail.value_or(0), layout.rail_count()));
    return;
  }
  pb::Fabric fabric;
  blame_unreachable_nodes(analysis, diagnosis);
  // If nothing worked anywhere, the tasks' own reasons say more than any part could.
  if (!std::ranges::all_of(diagnosis.probes(), &Probe::broken)) {
    for (const Blame& blame : gather_blames(diagnosis, rails.size())) {
      report_blame(analysis, diagnosis, blame, fabric);
    }
    report_one_offs(analysis, diagnosis);
    report_oversubscription(analysis, diagnosis);
    report_conditions(analysis, diagnosis, rails);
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

}  // namespace

void diagnose_fabric(Analysis& analysis) {
  const pb::Run& run = analysis.run();
  std::vector<DiagnosisScope> scopes;
  if (run.origin() == pb::ORIGIN_IMPORTED) {
    scopes.push_back(scope_of_import(run));
  }
  // A run that has not finished may not have come to its diagnosis.
  int last_step = run.tasks().empty() ? 0 : static_cast<int>(run.tasks().rbegin()->step());
  if (run.state() == pb::RUN_STATE_FINISHED) {
    last_step = run.manifest().job().steps_size();
  }
  for (int step = 1; step <= last_step; ++step) {
    const pb::Step& planned = run.manifest().job().steps(step - 1);
    for (const pb::Variant& variant : planned.variants()) {
      if (planned.placement() == pb::PLACEMENT_DIAGNOSIS) {
        scopes.push_back(scope_of_step(run, step, variant.backend()));
      }
    }
  }
  for (const DiagnosisScope& scope : scopes) {
    if (scope.nodes.size() > 1) {
      diagnose_scope(analysis, scope);
    }
  }
}

}  // namespace fabricbench
