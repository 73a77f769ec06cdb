#include "controller/history/faults.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include <utility>
#include "common/host_list.h"
#include "common/params.h"
#include "controller/history/readings.h"

namespace fabricbench {
namespace {

std::string probe_check(const pb::Task& task) {
  return fmt::format("{} rail {}{}", task.benchmark(), task.rail(),
                     task.under_load() ? " under load" : "");
}

std::string case_check(const pb::Task& task, const pb::Point& point) {
  return task.benchmark() + " " + format_params(point.params());
}

std::string drift_check(const std::string& benchmark) { return benchmark + " against its history"; }

void add_checks(const pb::Task& task, const pb::Finding& finding, std::set<std::string>& checks) {
  if (task.has_rail()) {
    checks.insert(probe_check(task));
    return;
  }
  checks.insert(task.benchmark());
  for (const pb::Point& point : task.points()) {
    if (!std::ranges::all_of(point.judgements(), &pb::Judgement::met) &&
        (!point.has_device() ||
         finding.part().starts_with(device_part(point.node(), point.device()).name))) {
      checks.insert(case_check(task, point));
    }
  }
}

std::set<std::string> checks_behind(const pb::Finding& finding, const pb::Run& run) {
  if (finding.has_drift()) {
    return {drift_check(finding.drift().benchmark())};
  }
  std::set<std::string> checks;
  for (const pb::Evidence& evidence : finding.evidence()) {
    // A diagnosis also cites good probes of other parts.
    if (evidence.has_task() && evidence.task() >= 1 &&
        std::cmp_less_equal(evidence.task(), run.tasks_size())) {
      const pb::Task& task = run.tasks(static_cast<int>(evidence.task()) - 1);
      if (finding.nodes_size() != 1 || std::ranges::count(task.nodes(), finding.nodes(0)) > 0) {
        add_checks(task, finding, checks);
      }
    }
  }
  return checks;
}

// What a run has tried on each node, and on each pair. A slow part that was measured with nothing
// to judge it by has not been cleared, so a case counts only if it was judged.
class PassedChecks {
 public:
  explicit PassedChecks(const pb::Run& run) : run_(run) {
    for (const pb::Task& task : run.tasks()) {
      if (task.status() != pb::TASK_STATUS_OK) {
        continue;
      }
      std::vector<std::string> checks = {"", task.benchmark()};
      if (run.manifest().job().track_drift()) {
        checks.push_back(drift_check(task.benchmark()));
      }
      for (const pb::Point& point : task.points()) {
        if (!point.judgements().empty() || task.under_load()) {
          checks.push_back(task.has_rail() ? probe_check(task) : case_check(task, point));
        }
      }
      for (const std::string& node : task.nodes()) {
        by_place_[node].insert(checks.begin(), checks.end());
      }
      if (task.nodes_size() == 2) {
        by_place_[compress_host_list(to_vector(task.nodes()))].insert(checks.begin(), checks.end());
      }
    }
  }

  bool clears(const pb::Fault& fault) const {
    const pb::Finding& finding = fault.finding();
    const auto is_named = [&](const std::string& line) {
      return line.find(finding.part() + " ") != std::string::npos;
    };
    if (std::ranges::any_of(run_.unmeasured(), is_named) && finding.has_reproduce()) {
      return false;
    }
    if (finding.kind() == pb::FINDING_KIND_PATH) {
      return passed_all(finding.part(), fault);
    }
    const auto passed = std::ranges::count_if(
        finding.nodes(), [&](const std::string& node) { return passed_all(node, fault); });
    // What only a comparison of nodes shows, a run on one node cannot clear.
    const bool lacks_peers = fault.checks().empty() && run_.manifest().nodes_size() < 2 &&
                             !run_.manifest().job().has_gpus_per_node();
    return 2 * passed > finding.nodes_size() && !lacks_peers && has_crossed(finding);
  }

 private:
  bool passed_all(const std::string& place, const pb::Fault& fault) const {
    const auto passed = by_place_.find(place);
    return passed != by_place_.end() &&
           std::ranges::all_of(fault.checks(), [&](const std::string& check) {
             return passed->second.contains(check);
           });
  }

  bool has_crossed(const pb::Finding& finding) const {
    const std::string own = finding.part().substr(0, finding.part().find('/')) + "/";
    const auto is_own = [&](const std::string& uplink) { return uplink.starts_with(own); };
    return finding.kind() != pb::FINDING_KIND_UPLINK ||
           std::ranges::any_of(run_.fabrics(), [&](const pb::Fabric& fabric) {
             return fabric.coverage().uplinks().tested() > 0 &&
                    std::ranges::none_of(fabric.coverage().uncrossed_uplinks(), is_own);
           });
  }

  const pb::Run& run_;
  std::map<std::string, std::set<std::string>> by_place_;
};

// A slow reading needs a second look: a diagnosis's own retests, or the next run.
bool is_confirmed(const pb::Finding& finding, const pb::Fault& before) {
  const bool seen_before =
      finding.state() == pb::FINDING_STATE_ONGOING && !before.finding().has_drift();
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
  std::set<std::string> checks = checks_behind(finding, run);
  if (is_new) {
    fault.set_since_unix_ms(run.finished_unix_ms());
    fault.set_episodes(fault.episodes() + 1);
    fault.clear_resolved_run();
  } else {
    checks.insert(fault.checks().begin(), fault.checks().end());
  }
  fault.set_confirmed(is_confirmed(finding, fault) || (!is_new && fault.confirmed()));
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

FaultChanges track_faults(pb::Run& run, std::vector<pb::Fault> known) {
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
        !(passed ? *passed : passed.emplace(run)).clears(fault)) {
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
