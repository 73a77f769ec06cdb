#include "common/error.h"

#include "common/text.h"
#include "common/units.h"
#include "controller/store/schema.h"
#include "controller/store/store.h"

namespace fabricbench {
namespace {

// Keeps a reply within the 4 MiB that any gRPC client accepts.
constexpr size_t kMaxHistoryBytes = 3 * kMiB;
constexpr std::uint32_t kMaxAuditEntries = 5000;

Database open_for_reading(const fs::path& path) {
  if (std::error_code error; !fs::exists(path, error) && !error) {
    fail(ErrorKind::not_found, "there is no store at {}", path.string());
  }
  Database database(fs::absolute(path), SQLITE_OPEN_READONLY);
  const size_t version = schema_version(database, path, schema_migrations().size());
  if (version == 0) {
    fail(ErrorKind::not_found, "the store {} is empty", path.string());
  }
  if (version < schema_migrations().size()) {
    try {
      const Store upgraded(path);
    } catch (const Error& error) {
      fail(ErrorKind::unavailable,
           "the store {} has the older format {}, and cannot be upgraded now: {}", path.string(),
           version, error.what());
    }
  }
  return database;
}

// The runs with ids up to `last_id`, newest first. A negative limit is none.
pb::RunList summaries(const Database& database, std::int64_t last_id, std::int64_t limit) {
  Statement row = database.prepare(
      "SELECT id, name, state, verdict, priority, node_count, submitted_unix_ms, started_unix_ms, "
      "finished_unix_ms, (SELECT count(*) FROM findings WHERE run_id = runs.id), origin, baseline "
      "FROM runs WHERE id <= ? ORDER BY id DESC LIMIT ?");
  pb::RunList list;
  for (row.with(last_id, limit); row.step();) {
    pb::RunSummary& run = *list.add_runs();
    run.set_id(row.bytes(0));
    run.set_name(row.bytes(1));
    run.set_state(parse_enum<pb::RunState>(row.bytes(2), "run state"));
    if (!row.bytes(3).empty()) {
      run.set_verdict(parse_enum<pb::Verdict>(row.bytes(3), "verdict"));
    }
    run.set_priority(static_cast<std::int32_t>(row.integer(4).value_or(0)));
    run.set_node_count(static_cast<std::uint32_t>(row.integer(5).value_or(0)));
    run.set_submitted_unix_ms(row.integer(6).value_or(0));
    if (const auto started = row.integer(7)) {
      run.set_started_unix_ms(*started);
    }
    if (const auto finished = row.integer(8)) {
      run.set_finished_unix_ms(*finished);
    }
    run.set_finding_count(static_cast<std::uint32_t>(row.integer(9).value_or(0)));
    run.set_origin(parse_enum<pb::Origin>(row.bytes(10), "origin"));
    run.set_baseline(row.integer(11) == 1);
  }
  return list;
}

template <typename Message>
void load_details(const Database& database, const char* sql, const std::string& run_id,
                  google::protobuf::RepeatedPtrField<Message>& messages) {
  Statement row = database.prepare(sql);
  for (row.with(run_id); row.step();) {
    merge_stored(row.bytes(0), *messages.Add());
  }
}

Statement select_points(const Database& database) {
  return database.prepare(
      "SELECT p.detail, j.detail FROM points p LEFT JOIN judgements j USING (run_id, task_id, "
      "position) WHERE run_id = ? AND task_id = ? ORDER BY position");
}

void load_points(const Database& database, pb::Run& run) {
  Statement row = select_points(database);
  for (pb::Task& task : *run.mutable_tasks()) {
    for (row.with(run.id(), task.id()); row.step();) {
      pb::Point& point = *task.add_points();
      merge_stored(row.bytes(0), point);
      // Those of a run that was stored only once it had been judged are in both.
      point.clear_judgements();
      merge_stored(row.bytes(1), point);
    }
  }
}

// `task` is the entry without a point. Of a task on many nodes, the node's points are those of all.
void add_history(Statement& points, const pb::HistoryEntry& task, pb::NodeHistory& history,
                 size_t& bytes) {
  const int first = history.entries_size();
  while (bytes < kMaxHistoryBytes && points.step()) {
    pb::Point point;
    merge_stored(points.bytes(0), point);
    pb::HistoryEntry& entry = *history.add_entries() = task;
    if (point.has_device()) {
      entry.set_device(point.device());
    }
    entry.mutable_params()->swap(*point.mutable_params());
    entry.mutable_metrics()->swap(*point.mutable_metrics());
    bytes += entry.ByteSizeLong();
  }
  if (history.entries_size() == first) {
    bytes += (*history.add_entries() = task).ByteSizeLong();
  }
}

}  // namespace

void merge_stored(const std::string& bytes, google::protobuf::Message& message) {
  if (!message.MergeFromString(bytes)) {
    fail(ErrorKind::unavailable, "the store holds a damaged {}; restore a backup",
         message.GetDescriptor()->name());
  }
}

StoreReader::StoreReader(const fs::path& path) : database_(open_for_reading(path)) {}

std::string StoreReader::resolve(const std::string& run) const {
  const std::int64_t newest = database_.single_integer("SELECT max(id) FROM runs");
  const std::int64_t id = to_lower(run) == "latest" ? newest : to_integer(run).value_or(0);
  if (!database_.prepare("SELECT 1 FROM runs WHERE id = ?").with(id).step()) {
    fail(ErrorKind::not_found, "there is no run '{}'; {}", printable(run.substr(0, 80)),
         newest == 0 ? "none has been stored" : fmt::format("the latest is {}", newest));
  }
  return std::to_string(id);
}

pb::Run StoreReader::load_header(const std::string& run) const {
  const std::string id = resolve(run);
  Statement row = database_.prepare(
      "SELECT runs.detail, manifests.detail, thinned_tasks FROM runs JOIN manifests ON run_id = id "
      "WHERE id = ?");
  if (!row.with(id).step()) {
    fail(ErrorKind::unavailable, "the store has lost the manifest of run {}; restore a backup", id);
  }
  pb::Run header;
  merge_stored(row.bytes(0), header);
  merge_stored(row.bytes(1), *header.mutable_manifest());
  header.set_id(id);
  if (row.integer(2) != 0) {
    header.set_thinned(true);
  }
  return header;
}

std::optional<pb::Run> StoreReader::find_header(const std::string& id) const {
  std::optional<pb::Run> header;
  database_.in_transaction([&] {
    if (database_.prepare("SELECT 1 FROM runs WHERE id = ?").with(id).step()) {
      header = load_header(id);
    }
  });
  return header;
}

pb::Run StoreReader::load(const std::string& run) const {
  pb::Run loaded;
  database_.in_transaction([&] {
    loaded = load_without_points(run);
    load_points(database_, loaded);
  });
  return loaded;
}

std::function<void(pb::Task&)> StoreReader::undecoded_points_of(const pb::Run& run) const {
  // A run that was stored only once it had been judged has its judgements in `detail` already.
  return [row = std::make_shared<Statement>(select_points(database_)), id = run.id(),
          judged_later = run.origin() == pb::ORIGIN_MEASURED](pb::Task& task) {
    auto& fields = *pb::Task::GetReflection()->MutableUnknownFields(&task);
    for (row->with(id, task.id()); row->step();) {
      // Messages merge when their bytes are joined.
      *fields.AddLengthDelimited(pb::Task::kPointsFieldNumber) =
          row->bytes(0) + (judged_later ? row->bytes(1) : "");
    }
  };
}

pb::Run StoreReader::load_without_points(const std::string& run) const {
  pb::Run loaded;
  database_.in_transaction([&] {
    loaded = load_header(run);
    const std::string& id = loaded.id();
    load_details(database_, "SELECT detail FROM tasks WHERE run_id = ? ORDER BY id", id,
                 *loaded.mutable_tasks());
    load_details(database_, "SELECT detail FROM scaling WHERE run_id = ? ORDER BY position", id,
                 *loaded.mutable_scaling());
    load_details(database_, "SELECT detail FROM findings WHERE run_id = ? ORDER BY position", id,
                 *loaded.mutable_findings());
  });
  return loaded;
}

pb::RunSummary StoreReader::summary(const std::string& run) const {
  return summaries(database_, to_integer(resolve(run)).value_or(0), 1).runs(0);
}

pb::RunList StoreReader::list(std::uint32_t limit) const {
  return summaries(database_, INT64_MAX, limit == 0 ? -1 : std::int64_t{limit});
}

std::vector<std::string> StoreReader::unfinished_runs() const {
  std::vector<std::string> ids;
  for (Statement row = database_.prepare("SELECT id FROM runs WHERE verdict IS NULL ORDER BY id");
       row.step();) {
    ids.push_back(row.bytes(0));
  }
  return ids;
}

std::vector<pb::Node> StoreReader::nodes() const {
  std::vector<pb::Node> nodes;
  for (Statement row = database_.prepare("SELECT detail FROM nodes"); row.step();) {
    merge_stored(row.bytes(0), nodes.emplace_back());
  }
  return nodes;
}

pb::NodeHistory StoreReader::history(const std::string& node, std::uint32_t runs) const {
  pb::NodeHistory history;
  history.set_node(printable(node.substr(0, 253)));
  Statement row = database_.prepare(
      "SELECT t.run_id, t.id, submitted_unix_ms, benchmark, status, t.node_count, origin FROM "
      "task_nodes n "
      "CROSS JOIN tasks t ON t.run_id = n.run_id AND t.id = n.task_id CROSS JOIN runs ON runs.id = "
      "n.run_id "
      "WHERE node = ?1 AND status IS NOT NULL AND n.run_id >= (SELECT min(run_id) FROM "
      "(SELECT DISTINCT run_id FROM task_nodes WHERE node = ?1 ORDER BY run_id DESC LIMIT ?2)) "
      "ORDER BY n.run_id DESC, n.task_id");
  Statement points = database_.prepare(
      "SELECT detail FROM points WHERE run_id = ? AND task_id = ? AND (node IS "
      "NULL OR node = ?) ORDER BY position");
  size_t bytes = 0;
  for (row.with(node, runs == 0 ? -1 : std::int64_t{runs});
       bytes < kMaxHistoryBytes && row.step();) {
    pb::HistoryEntry task;
    task.set_run(row.bytes(0));
    task.set_submitted_unix_ms(row.integer(2).value_or(0));
    task.set_benchmark(row.bytes(3));
    task.set_status(parse_enum<pb::TaskStatus>(row.bytes(4), "status"));
    task.set_node_count(static_cast<std::uint32_t>(row.integer(5).value_or(0)));
    task.set_origin(parse_enum<pb::Origin>(row.bytes(6), "origin"));
    add_history(points.with(task.run(), row.integer(1), node), task, history, bytes);
  }
  if (history.entries().empty()) {
    fail(ErrorKind::not_found, "no result of a node named '{}' is stored", history.node());
  }
  history.set_truncated(bytes >= kMaxHistoryBytes);
  return history;
}

pb::AuditLog StoreReader::audit(std::uint32_t limit) const {
  pb::AuditLog log;
  Statement row = database_.prepare(
      "SELECT unix_ms, who, address, action, subject FROM audit ORDER BY id DESC LIMIT ?");
  for (row.with(limit == 0 ? kMaxAuditEntries : std::min(limit, kMaxAuditEntries)); row.step();) {
    pb::AuditEntry& entry = *log.add_entries();
    entry.set_unix_ms(row.integer(0).value_or(0));
    entry.set_who(row.bytes(1));
    entry.set_address(row.bytes(2));
    entry.set_action(row.bytes(3));
    entry.set_subject(row.bytes(4));
  }
  return log;
}

void StoreReader::copy_to(const fs::path& file) const {
  const Database copy(fs::absolute(file), SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE);
  database_.copy_to(copy);
  // One file, which also opens where it cannot be written.
  copy.execute("PRAGMA journal_mode = DELETE");
  if (Statement check = copy.prepare("PRAGMA quick_check(1)");
      check.step() && check.bytes(0) != "ok") {
    fail(ErrorKind::unavailable, "the store is damaged, so no backup was made: {}",
         printable(check.bytes(0)));
  }
}

}  // namespace fabricbench
