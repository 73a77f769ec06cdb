#include "controller/history/faults.h"

#include <algorithm>

#include "controller/history/readings.h"

namespace fabricbench {
namespace {

// A slow reading needs a second look: a diagnosis's own retests, or the next run.
bool is_confirmed(const pb::Finding& finding, const Checks& checks, const pb::Fault& before) {
  const bool seen_before =
      finding.state() == pb::FINDING_STATE_ONGOING && !before.finding().has_drift() &&
      share_a_measurement(checks, {before.checks().begin(), before.checks().end()});
  const auto is_in_the_node = [&](const pb::Alternative& other) {
    const std::string& node = finding.nodes(0);
    return is_within_a_node({other.kind(), other.part(), {node}}) &&
           (other.part() == node || other.part().starts_with(node + "/"));
  };
  return is_within_a_node(part_of(finding)) && !finding.has_drift() &&
         std::ranges::all_of(finding.alternatives(), is_in_the_node) && !finding.intermittent() &&
         (finding.severity() == pb::SEVERITY_FAIL || finding.has_reproduce() || seen_before);
}

// True if that is news.
bool record_sighting(const pb::Run& run, pb::Finding& finding, pb::Fault& fault) {
  const bool is_new = fault.runs() == 0 || fault.has_resolved_run();
  const bool is_worse = finding.severity() > fault.finding().severity();
  finding.set_state(is_new ? pb::FINDING_STATE_NEW : pb::FINDING_STATE_ONGOING);
  finding.set_since_run(is_new ? run.id() : fault.finding().since_run());
  Checks checks = checks_behind(finding, run);
  fault.set_confirmed(is_confirmed(finding, checks, fault) || (!is_new && fault.confirmed()));
  if (is_new) {
    fault.set_since_unix_ms(run.finished_unix_ms());
    fault.set_episodes(fault.episodes() + 1);
    fault.clear_resolved_run();
  } else {
    checks.insert(fault.checks().begin(), fault.checks().end());
  }

  fault.mutable_checks()->Assign(checks.begin(), checks.end());
  fault.set_runs(fault.runs() + 1);
  fault.set_last_run(run.id());
  fault.set_last_unix_ms(run.finished_unix_ms());
  const pb::Severity worst = is_new || is_worse ? finding.severity() : fault.finding().severity();
  (*fault.mutable_finding() = finding).clear_evidence();
  fault.mutable_finding()->set_severity(worst);
  return is_new || is_worse;
}

}  // namespace

FaultChanges track_faults(pb::Run& run, std::vector<pb::Fault> known, const Checks& steady) {
  std::map<std::string, pb::Fault> faults;
  for (pb::Fault& fault : known) {
    const std::string identity = fault.identity();
    faults[identity] = std::move(fault);
  }
  FaultChanges changes;
  const NodesByName nodes = nodes_by_name(run.manifest());
  for (pb::Finding& finding : *run.mutable_findings()) {
    if (finding.severity() == pb::SEVERITY_INFO) {
      continue;
    }
    const std::string identity = identity_of(part_of(finding), nodes);
    pb::Fault& fault = faults[identity];
    fault.set_identity(identity);
    // Findings come worst first, and the first stands for its part.
    if (fault.last_run() == run.id()) {
      finding.set_state(fault.finding().state());
      finding.set_since_run(fault.finding().since_run());
      continue;
    }
    if (record_sighting(run, finding, fault)) {
      changes.news.push_back(finding);
    }
    changes.to_save.push_back(fault);
  }
  std::optional<PassedChecks> passed;
  for (auto& [identity, fault] : faults) {
    if (fault.has_resolved_run() || fault.last_run() == run.id() ||
        !(passed ? *passed : passed.emplace(run, steady)).clears(fault)) {
      continue;
    }
    fault.set_resolved_run(run.id());
    fault.mutable_finding()->set_state(pb::FINDING_STATE_RESOLVED);
    changes.news.push_back(*run.add_resolved() = fault.finding());
    changes.to_save.push_back(fault);
  }
  return changes;
}

void rank_offenders(std::vector<pb::Fault>& faults) {
  std::ranges::stable_sort(faults, std::greater(), [](const pb::Fault& fault) {
    return std::tuple(fault.episodes(), fault.runs(), fault.last_unix_ms());
  });
}

}  // namespace fabricbench
