#include "controller/store/format_2.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "controller/store/format_2_text.h"
#include "controller/store/records.h"
#include "controller/store/store.h"
#include "domain/setting.h"

namespace fabricbench {
namespace format_2 {
namespace {

// With its points and their judgements. Nothing if it is not stored.
std::optional<pb::Task> load_task(const Database& database, std::int64_t run, std::int64_t id) {
  Statement row = database.prepare("SELECT detail FROM tasks WHERE run_id = ? AND id = ?");
  if (!row.with(run, id).step()) {
    return std::nullopt;
  }
  pb::Task task;
  merge_stored(row.bytes(0), task);
  Statement points = database.prepare(
      "SELECT points.detail, judgements.detail FROM points "
      "LEFT JOIN judgements USING (run_id, task_id, position) WHERE run_id = ? AND task_id = ?");
  for (points.with(run, id); points.step();) {
    merge_stored(points.bytes(0) + points.bytes(1), *task.add_points());
  }
  return task;
}

// Hands over each record of that kind, and deletes it.
template <typename Record>
void take_records(const Database& database, const std::function<void(Record&)>& take) {
  const std::string& kind = Record::descriptor()->name();
  // Set aside first, so that `take` may save records of this kind.
  database.prepare("UPDATE records SET kind = 'format 2' WHERE kind = ?").with(kind).step();
  for (Statement row = database.prepare("SELECT detail FROM records WHERE kind = 'format 2'");
       row.step();) {
    Record record;
    merge_stored(row.bytes(0), record);
    record.DiscardUnknownFields();
    take(record);
  }
  database.execute("DELETE FROM records WHERE kind = 'format 2'");
}

template <typename Record>
void put_record(const Database& database, const Record& record) {
  database.prepare("INSERT INTO records VALUES (?, ?, ?)")
      .with(Record::descriptor()->name(), record_key(record), Blob{record.SerializeAsString()})
      .step();
}

// ---- Trends ----

// Finds the setting behind a series' words, among the results of the run that last added to it.
class SettingFinder {
 public:
  explicit SettingFinder(const Database& database) : database_(database) {}

  pb::Setting find(const pb::Series& series) {
    Known& known = by_benchmark_[series.benchmark()];
    if (!known.contains(series.conditions()) && !series.runs().empty()) {
      search(series, known);
    }
    pb::Setting unknown;
    unknown.set_former_text(series.conditions());
    return lookup(known, series.conditions()).value_or(unknown);
  }

 private:
  using Known = std::map<std::string, pb::Setting>;

  void search(const pb::Series& series, Known& known) {
    const std::int64_t run = *series.runs().rbegin();
    Statement row = database_.prepare("SELECT id FROM tasks WHERE run_id = ? AND benchmark = ?");
    row.with(run, series.benchmark());
    while (!known.contains(series.conditions()) && row.step()) {
      const pb::Task task =
          load_task(database_, run, row.integer(0).value_or(0)).value_or(pb::Task());
      for (const pb::Point& point : task.points()) {
        const pb::Setting setting = setting_of(task, point);
        known.try_emplace(setting_text(setting), setting);
      }
    }
  }

  const Database& database_;
  std::map<std::string, Known> by_benchmark_;
};

void migrate_trends(const Database& database) {
  SettingFinder settings(database);
  take_records<pb::Trend>(database, [&](pb::Trend& trend) {
    *trend.mutable_part_identity() = parse_identity(trend.identity(), trend.part());
    trend.clear_identity();
    for (pb::Series& series : *trend.mutable_series()) {
      *series.mutable_setting() = settings.find(series);
      series.clear_conditions();
    }
    put_record(database, trend);
  });
}

// ---- Faults ----

// The checks that a task may have added to a fault.
std::vector<Check> checks_shown_by(const pb::Task& task) {
  if (task.has_rail()) {
    return {probe_check(task)};
  }
  std::vector<Check> checks = {task_check(task)};
  for (const pb::Point& point : task.points()) {
    if (point.wrong() > 0) {
      checks.push_back(output_check(task, point, point.params()));
    } else if (!std::ranges::all_of(point.judgements(), &pb::Judgement::met)) {
      checks.push_back(speed_check(task, point, point.params()));
    }
  }
  return checks;
}

// One fault, while the runs that showed it are read, newest first.
class FormerFault {
 public:
  explicit FormerFault(pb::Fault fault) : fault_(std::move(fault)) {
    *fault_.mutable_part_identity() = parse_identity(fault_.identity(), fault_.finding().part());
    if (!fault_.finding().has_drift()) {
      telling_runs_.insert(fault_.last_run());
    }
  }

  std::string key() const { return record_key(fault_); }
  const std::string& since_run() const { return fault_.finding().since_run(); }

  // A fault may have been seen every night for a year, and its limits are to be read from few runs:
  // the latest of each job, and any other that showed a check which the later ones did not.
  void add_sighting(const Database& database, std::int64_t run, const std::string& job,
                    const pb::Finding& finding) {
    bool tells_more = jobs_.insert(job).second;
    for (const pb::Evidence& evidence : finding.evidence()) {
      const auto task = load_task(database, run, evidence.task());
      if (!task) {
        continue;
      }
      for (const Check& check : checks_shown_by(*task)) {
        const std::string text = check_text(*check);
        if (std::ranges::count(fault_.checks(), text) > 0) {
          tells_more |= recognised_.try_emplace(text, check).second;
        }
      }
    }
    if (tells_more) {
      telling_runs_.insert(std::to_string(run));
    }
  }

  pb::Fault in_format_3() const {
    pb::Fault fault = fault_;
    fault.clear_identity();
    fault.clear_checks();
    for (const std::string& text : fault_.checks()) {
      pb::Check& typed = *fault.add_demands()->mutable_check();
      if (const auto recognised = lookup(recognised_, text)) {
        typed = **recognised;
      } else if (const auto parsed = parse_check(text)) {
        typed = **parsed;
      } else {
        typed.set_former_text(text);
      }
    }
    if (!fault.has_resolved_run()) {
      fault.mutable_limits_in_runs()->Assign(telling_runs_.begin(), telling_runs_.end());
      fault.set_predates_rail_choice(true);
    }
    return fault;
  }

 private:
  pb::Fault fault_;
  std::map<std::string, Check> recognised_;
  std::set<std::string> jobs_;
  std::set<std::string> telling_runs_;
};

// By key.
using FormerFaults = std::map<std::string, FormerFault>;

// Equal for two runs that asked the same of their nodes.
std::string job_signature(pb::Job job) {
  job.clear_seed();
  job.clear_nodes();
  return canonical_bytes(job);
}

void add_sightings_in(const Database& database, std::int64_t run,
                      const std::vector<pb::Finding>& findings, FormerFaults& faults) {
  pb::Manifest manifest;
  if (Statement row = database.prepare("SELECT detail FROM manifests WHERE run_id = ?");
      row.with(run).step()) {
    merge_stored(row.bytes(0), manifest);
  }
  const NodesByName nodes = nodes_by_name(manifest);
  const std::string job = job_signature(manifest.job());
  std::set<std::string> seen;
  for (const pb::Finding& finding : findings) {
    const std::string key = key_of(identity_of(part_of(finding), nodes));
    const auto fault = faults.find(key);
    // Only a run's first finding on a part was recorded.
    const bool is_first = seen.insert(key).second;
    if (is_first && fault != faults.end() && fault->second.since_run() == finding.since_run() &&
        !finding.has_drift()) {
      fault->second.add_sighting(database, run, job, finding);
    }
  }
}

void add_sightings(const Database& database, FormerFaults& faults) {
  std::set<std::string> episodes;
  for (const auto& [key, fault] : faults) {
    episodes.insert(fault.since_run());
  }
  Statement runs = database.prepare(
      "SELECT DISTINCT run_id FROM findings WHERE state IS NOT NULL ORDER BY run_id DESC");
  Statement rows = database.prepare(
      "SELECT detail FROM findings WHERE run_id = ? AND state IS NOT NULL ORDER BY position");
  while (runs.step()) {
    const std::int64_t run = runs.integer(0).value_or(0);
    std::vector<pb::Finding> findings;
    for (rows.with(run); rows.step();) {
      pb::Finding finding;
      merge_stored(rows.bytes(0), finding);
      if (episodes.contains(finding.since_run())) {
        findings.push_back(std::move(finding));
      }
    }
    if (!findings.empty()) {
      add_sightings_in(database, run, findings, faults);
    }
  }
}

void migrate_faults(const Database& database) {
  FormerFaults faults;
  take_records<pb::Fault>(database, [&](pb::Fault& stored) {
    FormerFault fault(std::move(stored));
    const std::string key = fault.key();
    faults.emplace(key, std::move(fault));
  });
  add_sightings(database, faults);
  for (const auto& [key, fault] : faults) {
    put_record(database, fault.in_format_3());
  }
}

}  // namespace
}  // namespace format_2

void migrate_records_to_format_3(const Database& database) {
  format_2::migrate_trends(database);
  format_2::migrate_faults(database);
}

}  // namespace fabricbench
