#include "controller/store/node_results.h"

#include <vector>

#include "common/text.h"
#include "common/units.h"
#include "controller/store/markers.h"
#include "controller/store/store.h"

namespace fabricbench {
namespace {

// Keeps a reply within the 4 MiB that any gRPC client accepts.
constexpr size_t kMaxHistoryBytes = 3 * kMiB;
constexpr size_t kLongestHostName = 253;

// Newest first; all of them if `limit` is 0.
std::vector<std::int64_t> runs_of_node(const Database& database, const std::string& node,
                                       std::uint32_t limit) {
  Statement row = database.prepare(
      "SELECT run_id FROM task_nodes WHERE node = ?1 UNION SELECT run_id FROM last_results WHERE "
      "node = ?1 ORDER BY run_id DESC LIMIT ?2");
  std::vector<std::int64_t> runs;
  for (row.with(node, limit == 0 ? -1 : std::int64_t{limit}); row.step();) {
    runs.push_back(row.integer(0).value_or(0));
  }
  return runs;
}

// Stops, and marks the history as truncated, once it fills a reply.
void add_results(const Database& database, const std::string& node,
                 const std::vector<std::int64_t>& runs, pb::NodeHistory& history) {
  // A task whose results retention has set aside has them in the second column.
  Statement task = database.prepare(
      "SELECT task_id, NULL FROM task_nodes WHERE node = ?1 AND run_id = ?2 UNION ALL "
      "SELECT task_id, detail FROM last_results WHERE node = ?1 AND run_id = ?2 ORDER BY task_id");
  TaskResults stored(database);
  size_t bytes = 0;
  for (const std::int64_t run : runs) {
    for (task.with(node, run); task.step();) {
      pb::NodeHistory of_task;
      merge_stored(task.bytes(1), of_task);
      if (of_task.entries().empty()) {
        stored.add(node, run, task.integer(0).value_or(0), of_task);
      }
      for (pb::HistoryEntry& entry : *of_task.mutable_entries()) {
        if (bytes >= kMaxHistoryBytes) {
          history.set_truncated(true);
          return;
        }
        bytes += entry.ByteSizeLong();
        *history.add_entries() = std::move(entry);
      }
    }
  }
}

}  // namespace

TaskResults::TaskResults(const Database& database)
    : task_(database.prepare(
          "SELECT submitted_unix_ms, benchmark, status, t.node_count, origin FROM tasks t CROSS "
          "JOIN runs ON runs.id = run_id WHERE run_id = ? AND t.id = ? AND status IS NOT NULL")),
      points_(database.prepare("SELECT detail FROM points WHERE run_id = ? AND task_id = ? AND "
                               "(node IS NULL OR node = ?) ORDER BY position")) {}

void TaskResults::add(const std::string& node, std::int64_t run, std::int64_t task,
                      pb::NodeHistory& history) {
  if (!task_.with(run, task).step()) {
    return;
  }
  pb::HistoryEntry without_point;
  without_point.set_run(std::to_string(run));
  without_point.set_submitted_unix_ms(task_.integer(0).value_or(0));
  without_point.set_benchmark(task_.bytes(1));
  without_point.set_status(parse_enum<pb::TaskStatus>(task_.bytes(2), "status"));
  without_point.set_node_count(static_cast<std::uint32_t>(task_.integer(3).value_or(0)));
  without_point.set_origin(parse_enum<pb::Origin>(task_.bytes(4), "origin"));
  task_.reset();

  const int earlier_entries = history.entries_size();
  for (points_.with(run, task, node); points_.step();) {
    pb::Point point;
    merge_stored(points_.bytes(0), point);
    pb::HistoryEntry& entry = *history.add_entries() = without_point;
    if (point.has_device()) {
      entry.set_device(point.device());
    }
    entry.mutable_params()->swap(*point.mutable_params());
    entry.mutable_metrics()->swap(*point.mutable_metrics());
  }
  if (history.entries_size() == earlier_entries) {
    *history.add_entries() = without_point;
  }
}

pb::NodeHistory StoreReader::history(const std::string& node, std::uint32_t runs) const {
  pb::NodeHistory history;
  history.set_node(printable(node.substr(0, kLongestHostName)));
  database_.in_transaction([&] {
    const std::vector<std::int64_t> listed = runs_of_node(database_, node, runs);
    add_results(database_, node, listed, history);
    const auto dropped = read_marker(database_, Marker::summarised_through_run);
    const bool has_all_that_was_asked_for =
        dropped && runs != 0 && listed.size() == runs && listed.back() > *dropped;
    if (dropped && !has_all_that_was_asked_for) {
      history.set_dropped_through_run(std::to_string(*dropped));
    }
  });
  return history;
}

}  // namespace fabricbench
