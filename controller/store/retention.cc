// Thins the raw samples of old runs. Metrics, judgements and findings stay.
#include <algorithm>

#include "controller/store/store.h"

namespace fabricbench {
namespace {

constexpr int kSamplesKept = 8;
// About a tenth of a second, for which the controller does nothing else.
constexpr int kRowsPerShare = 5000;

// Keeps the first, the last, and evenly spaced ones between. False if there were no more than that.
template <typename Repeated>
bool thin(Repeated& samples) {
  if (samples.size() <= kSamplesKept) {
    return false;
  }
  Repeated kept;
  for (int i = 0; i < kSamplesKept; ++i) {
    *kept.Add() =
        samples[static_cast<int>(std::int64_t{i} * (samples.size() - 1) / (kSamplesKept - 1))];
  }
  samples.Swap(&kept);
  return true;
}

// Returns how many points it has.
int thin_points(const Database& database, const std::string& run_id, std::int64_t task_id) {
  // Written anew, since rows that shrink in place leave their pages half empty.
  database.execute(
      "CREATE TEMP TABLE IF NOT EXISTS thinning AS SELECT * FROM points WHERE 0; DELETE FROM "
      "thinning");
  database.prepare("INSERT INTO thinning SELECT * FROM points WHERE run_id = ? AND task_id = ?")
      .with(run_id, task_id)
      .step();
  database.prepare("DELETE FROM points WHERE run_id = ? AND task_id = ?")
      .with(run_id, task_id)
      .step();
  Statement insert = database.prepare(
      "INSERT INTO points SELECT run_id, task_id, position, node, device, params, metrics, wrong, "
      "? "
      "FROM thinning WHERE rowid = ?");
  int count = 0;
  for (Statement row = database.prepare("SELECT rowid, detail FROM thinning"); row.step();
       ++count) {
    pb::Point point;
    merge_stored(row.bytes(1), point);
    thin(*point.mutable_samples_us());
    thin(*point.mutable_sustained_samples_us());
    insert.with(Blob{point.SerializeAsString()}, row.integer(0)).step();
  }
  return count;
}

// Returns how many rows it went through; 0 if there is no such task.
int thin_task(const Database& database, const std::string& run_id, std::int64_t task_id) {
  pb::Task task;
  if (Statement row = database.prepare("SELECT detail FROM tasks WHERE run_id = ? AND id = ?");
      row.with(run_id, task_id).step()) {
    merge_stored(row.bytes(0), task);
  } else {
    return 0;
  }
  bool changed = false;
  for (pb::PartTelemetry& part : *task.mutable_telemetry()) {
    changed |= thin(*part.mutable_samples());
  }
  if (changed) {
    database.prepare("UPDATE tasks SET detail = ? WHERE run_id = ? AND id = ?")
        .with(Blob{task.SerializeAsString()}, run_id, task_id)
        .step();
  }
  return 10 + thin_points(database, run_id, task_id);
}

}  // namespace

bool Store::thin_some(std::int64_t before_unix_ms) {
  std::string run_id;
  std::optional<std::int64_t> done;
  if (Statement due = database().prepare(
          "SELECT id, thinned_tasks FROM runs WHERE thinned_tasks IS NOT NULL AND NOT baseline AND "
          "verdict IS NOT NULL "
          "AND coalesce(finished_unix_ms, submitted_unix_ms) < ? ORDER BY id LIMIT 1");
      due.with(before_unix_ms).step()) {
    run_id = due.bytes(0);
    done = due.integer(1);
  }
  if (!done) {
    return false;
  }
  together([&] {
    for (int rows = 0; done && rows < kRowsPerShare;) {
      const int more = thin_task(database(), run_id, *done + 1);
      done = more > 0 ? std::optional(*done + 1) : std::nullopt;
      rows += more;
    }
    database().prepare("UPDATE runs SET thinned_tasks = ? WHERE id = ?").with(done, run_id).step();
  });
  return true;
}

}  // namespace fabricbench
