#include "controller/history/clearing.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "controller/history/part_state.h"
#include "engine/analysis/health_gaps.h"
#include "engine/analysis/retests.h"
#include "engine/analysis/standard.h"

namespace fabricbench {
namespace {

// A diagnosis's defaults in the releases that stored no strictness.
constexpr double kFormerTolerancePercent = 7;
constexpr double kFormerDirections = 3;

bool is_probe_check(const std::string& check) { return on_any_rail(check) != check; }

// Those releases kept what a slow part gave and what it should have. It is mended if it is now
// nearer to the second, which it is not when its only peers are as slow.
std::vector<pb::Strictness> default_probe_demands(const pb::Finding& finding,
                                                  const std::string& check) {
  Demands demands;
  demands.at_most(check, figure::kTolerance, kFormerTolerancePercent);
  demands.at_least(check, figure::kDirections, kFormerDirections);
  if (finding.has_expected_gb_per_s() && finding.kind() != pb::FINDING_KIND_UPLINK &&
      !is_probe_under_load(check)) {
    demands.at_least(check, figure::kBandwidth,
                     std::midpoint(finding.measured_gb_per_s(), finding.expected_gb_per_s()));
  }
  return demands.strictness_of(check);
}

// What the node now calls the fault's part. A port's name changes when a card before it comes or
// goes.
std::string current_name(const pb::Fault& fault, const pb::Node& node) {
  if (fault.finding().kind() == pb::FINDING_KIND_NIC) {
    const NodesByName alone = {{node.name(), &node}};
    for (const pb::Nic& nic : node.inventory().nics()) {
      if (identity_of(linked_part(pb::FINDING_KIND_NIC, node.name(), nic.name()), alone) ==
          fault.identity()) {
        return nic.name();
      }
    }
  }
  return part_within_node(fault.finding());
}

// The rail that a NIC's fault is about, if the node has it.
std::optional<std::string> rail_of(const pb::Fault& fault, const pb::Node& node) {
  if (fault.finding().kind() != pb::FINDING_KIND_NIC) {
    return std::nullopt;
  }
  const std::string port = current_name(fault, node);
  const pb::Inventory& inventory = node.inventory();
  const bool is_there = std::ranges::count(inventory.nics(), port, &pb::Nic::name) > 0 ||
                        std::ranges::count(inventory.rails(), port, &pb::Rail::interface) > 0;
  return is_there ? std::optional(port) : std::nullopt;
}

bool goes_through(const pb::Task& probe, const std::string& node, const std::string& port) {
  return std::ranges::any_of(probe.rank_details(), [&](const pb::Rank& rank) {
    return rank.node() == node && rank.interface() == port;
  });
}

bool has_missed(const pb::Task& task, const std::string& check) {
  return !task.has_rail() && std::ranges::any_of(task.points(), [&](const pb::Point& point) {
    return falls_short(point) && disturbed_rank(task, point) == nullptr &&
           speed_check(task, point, without_effort(point.params(), point)) == check;
  });
}

// A path is cleared only by its own pair.
bool may_clear(const pb::Task& task, const pb::Finding& finding) {
  return finding.kind() != pb::FINDING_KIND_PATH ||
         std::ranges::is_permutation(task.nodes(), finding.nodes());
}

// Flows that cross an uplink need not fill it: those of an exhaustive diagnosis form no load.
bool has_crossed(const pb::Run& run, const pb::Fault& fault) {
  const pb::Finding& finding = fault.finding();
  const std::string own = finding.part().substr(0, finding.part().find('/')) + "/";
  const auto is_own = [&](const std::string& uplink) { return uplink.starts_with(own); };
  const bool needs_load = std::ranges::any_of(fault.checks(), is_probe_under_load);
  return finding.kind() != pb::FINDING_KIND_UPLINK ||
         std::ranges::any_of(run.fabrics(), [&](const pb::Fabric& fabric) {
           const pb::Coverage& coverage = fabric.coverage();
           return (needs_load ? coverage.uplinks_under_load() : coverage.uplinks()).tested() > 0 &&
                  std::ranges::none_of(coverage.uncrossed_uplinks(), is_own) &&
                  std::ranges::none_of(coverage.untested(), is_own);
         });
}

// Nothing on record says what was wrong, so only the absence of the finding can clear it.
bool is_undescribed(const pb::Fault& fault) {
  return std::ranges::all_of(fault.checks(),
                             [](const std::string& check) { return check == kStateCheck; }) &&
         std::ranges::all_of(fault.strictness(), [](const pb::Strictness& entry) {
           return entry.metric() == kStrictFigure;
         });
}

}  // namespace

Clearer::Clearer(const RunIndex& run, Checks steady)
    : index_(run), run_(run.run()), everywhere_(std::move(steady)) {
  for (size_t count = 0, probed = rails_probed(run_); count <= probed; ++count) {
    everywhere_.insert(rail_count_check(count));
  }
}

Clearance Clearer::examine(const pb::Fault& fault) {
  if (has_no_bearing(fault)) {
    return {.is_complete = true};
  }
  // What only a comparison of nodes shows, a run on one node cannot clear.
  const bool lacks_peers = is_undescribed(fault) && run_.manifest().nodes_size() < 2 &&
                           !run_.manifest().job().has_gpus_per_node();
  if (lacks_peers || is_still_suspected(fault.finding()) || !has_crossed(run_, fault)) {
    return {};
  }
  Demands demands(fault);
  if (demands.checks().empty()) {
    demands.add(kStateCheck);
  }
  Clearance clearance;
  std::optional<std::string> untried;
  bool conditions_hold = true;
  for (const std::string& check : demands.checks()) {
    std::vector<pb::Strictness> strictness = demands.strictness_of(check);
    if (strictness.empty() && is_probe_check(check)) {
      strictness = default_probe_demands(fault.finding(), check);
    }
    const Outcome outcome = on_enough_nodes(fault, check, strictness);
    if (outcome.passed && is_measurement(check)) {
      clearance.passed.insert(check);
    } else if (!outcome.passed) {
      conditions_hold = conditions_hold && is_measurement(check);
      untried = check;
      clearance.objection = clearance.objection ? clearance.objection : outcome.objection;
    }
  }
  clearance.is_complete = !untried;
  if (untried && !clearance.objection && !clearance.passed.empty()) {
    clearance.objection = "it has yet to pass " + *untried;
  }
  if (!conditions_hold) {
    clearance.passed.clear();
  }
  return clearance;
}

// Most of a switch's nodes show that the switch is well. A rail has no nodes of its own.
Clearer::Outcome Clearer::on_enough_nodes(const pb::Fault& fault, const std::string& check,
                                          const std::vector<pb::Strictness>& demands) {
  std::vector<std::string> names = to_vector(fault.finding().nodes());
  if (names.empty()) {
    for (const pb::Node& node : run_.manifest().nodes()) {
      names.push_back(node.name());
    }
  }
  Outcome all;
  size_t passed = 0;
  for (const std::string& name : names) {
    if (const pb::Node* node = index_.node(name); node != nullptr && index_.has_tested(name)) {
      const Outcome outcome = on_node(fault, check, demands, *node);
      passed += outcome.passed ? 1 : 0;
      all.objection = outcome.objection ? outcome.objection : all.objection;
    }
  }
  // No node of a group may still be in the wrong state.
  all.passed = 2 * passed > names.size() && (check != kStateCheck || !all.objection);
  return all;
}

Clearer::Outcome Clearer::on_node(const pb::Fault& fault, const std::string& check,
                                  const std::vector<pb::Strictness>& demands,
                                  const pb::Node& node) {
  if (everywhere_.contains(check)) {
    return {.passed = true};
  }
  if (!is_measurement(check)) {
    return condition_on_node(fault, check, demands, node);
  }
  // One slow reading names no healthy part, but it does not speak for a repair either.
  if (std::ranges::any_of(index_.tasks_on(node.name()),
                          [&](const pb::Task* task) { return has_missed(*task, check); })) {
    return {.objection = fmt::format("in {}, one reading was slow again", check)};
  }
  const auto port = is_probe_check(check) ? rail_of(fault, node) : std::nullopt;
  const auto is_the_check = [&](const PassedCheck& passed) {
    const std::string& name = demands.empty() ? passed.exact_check : passed.check;
    return port ? on_any_rail(name) == on_any_rail(check) : name == check;
  };
  Outcome outcome;
  for (const pb::Task* task : index_.tasks_on(node.name())) {
    if (check.find(task->benchmark()) == std::string::npos || !may_clear(*task, fault.finding()) ||
        (port && !goes_through(*task, node.name(), *port))) {
      continue;
    }
    for (const PassedCheck& passed : passed_by(*task)) {
      if (!is_the_check(passed)) {
        continue;
      }
      const bool has_no_limit = demands.empty() || is_probe_under_load(check);
      const auto unmet = passed.disturbed && has_no_limit ? "other work disturbed it"
                                                          : unmet_demand(demands, passed.figures);
      if (!unmet) {
        return {.passed = true};
      }
      outcome.objection = fmt::format("in {}, {}", check, *unmet);
    }
  }
  return outcome;
}

Clearer::Outcome Clearer::condition_on_node(const pb::Fault& fault, const std::string& check,
                                            const std::vector<pb::Strictness>& demands,
                                            const pb::Node& node) const {
  const auto held_to_demands = [&](const Figures& figures) {
    const auto unmet = unmet_demand(demands, figures);
    return Outcome{.passed = !unmet, .objection = unmet};
  };
  const std::string part = current_name(fault, node);
  if (check == kStateCheck) {
    Figures state = state_of(index_, node.name(), part);
    state[kStrictFigure] = run_.manifest().job().strict() ? 1 : 0;
    return held_to_demands(state);
  }
  for (int count = 0; count <= node.inventory().gpus_size(); ++count) {
    if (check == gpu_count_check(count)) {
      return {.passed = true};
    }
  }
  // A link between two GPUs has the readings of the first.
  for (const std::string& name : {part, part.substr(0, part.find('-'))}) {
    const auto readings = index_.telemetry(node.name(), name);
    const bool is_renamed_port = fault.finding().kind() == pb::FINDING_KIND_NIC &&
                                 check == telemetry_check(part_within_node(fault.finding()));
    if (!readings.empty() && (check == telemetry_check(name) || is_renamed_port)) {
      const pb::PartTelemetry& last = *readings.back();
      const double blind = std::max(blind_readings(last.before()), blind_readings(last.after()));
      return held_to_demands({{figure::kBlindReadings, may_hide_a_fault(last) ? blind : 0}});
    }
  }
  return {};
}

const std::vector<PassedCheck>& Clearer::passed_by(const pb::Task& task) {
  const auto [entry, is_new] = passed_by_task_.try_emplace(&task);
  if (is_new) {
    entry->second = checks_passed_by(run_, task);
  }
  return entry->second;
}

bool Clearer::is_still_suspected(const pb::Finding& finding) const {
  const auto is_named = [&](const std::string& line) {
    return line.find(finding.part() + " ") != std::string::npos;
  };
  return (finding.has_reproduce() && std::ranges::any_of(run_.unmeasured(), is_named)) ||
         std::ranges::any_of(run_.findings(), [&](const pb::Finding& other) {
           return std::ranges::count(other.alternatives(), finding.part(), &pb::Alternative::part) >
                  0;
         });
}

// The releases that stored no strictness took every RDMA port for a rail. No run will test again a
// port that the agent, by its own choice, now leaves out.
bool Clearer::has_no_bearing(const pb::Fault& fault) const {
  const pb::Finding& finding = fault.finding();
  const pb::Node* node = finding.nodes_size() == 1 ? index_.node(finding.nodes(0)) : nullptr;
  if (!fault.strictness().empty() || node == nullptr || !index_.has_tested(node->name())) {
    return false;
  }
  const pb::Inventory& inventory = node->inventory();
  return inventory.interfaces().empty() &&
         std::ranges::count(inventory.left_out_ports(), current_name(fault, *node),
                            &pb::LeftOutPort::name) > 0;
}

void add_steady_series(const pb::Trend& trend, const pb::Run& run, Checks& steady) {
  std::map<std::string, bool> has_drifted;
  for (const pb::Series& series : trend.series()) {
    if (std::to_string(*series.runs().rbegin()) == run.id()) {
      has_drifted[drift_check(trend.part(), series.benchmark(), series.metric())] |=
          series.has_drift();
    }
  }
  for (const auto& [check, drifted] : has_drifted) {
    if (!drifted) {
      steady.insert(check);
    }
  }
}

}  // namespace fabricbench
