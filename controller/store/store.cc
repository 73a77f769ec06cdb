#include "controller/store/store.h"

#include <google/protobuf/util/field_mask_util.h>

#include "common/error.h"
#include "common/json.h"
#include "controller/store/schema.h"

namespace fabricbench {
namespace {

template <typename Value>
std::optional<Value> if_present(bool present, const Value& value) {
  return present ? std::optional(value) : std::nullopt;
}

Blob blob_of(const google::protobuf::Message& message) { return {message.SerializeAsString()}; }

StoreLock lock_store(const fs::path& path) {
  std::error_code error;
  fs::create_directories(fs::absolute(path).parent_path(), error);
  if (error || fs::is_directory(path, error)) {
    fail(ErrorKind::bad_input, "cannot make a store at {}: {}", path.string(),
         error ? error.message() : "it is a directory");
  }
  return StoreLock(path);
}

Database open_for_writing(const fs::path& path) {
  // An absolute path is never taken for a URI or for ":memory:".
  Database database(fs::absolute(path), SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE);
  // Checked before the journal mode, which would already change a file that is not ours.
  schema_version(database, path, schema_migrations().size());
  database.execute(
      "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON");
  migrate(database, path, schema_migrations());
  return database;
}

// The run without the parts that have tables of their own.
Blob run_header(const pb::Run& run) {
  google::protobuf::FieldMask fields;
  for (int i = 0; i < pb::Run::descriptor()->field_count(); ++i) {
    const auto* field = pb::Run::descriptor()->field(i);
    if (field->name() != "tasks" && field->name() != "findings" && field->name() != "scaling" &&
        (field->is_repeated() || pb::Run::GetReflection()->HasField(run, field))) {
      fields.add_paths(field->name());
    }
  }
  pb::Run header;
  google::protobuf::util::FieldMaskUtil::MergeMessageTo(run, fields, {}, &header);
  return blob_of(header);
}

void write_run(const Database& database, const pb::Run& run) {
  database
      .prepare(
          "INSERT INTO runs VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11) "
          "ON CONFLICT DO UPDATE SET "
          "state = ?3, verdict = ?4, started_unix_ms = ?8, finished_unix_ms = ?9, detail = ?11")
      .with(if_present(!run.id().empty(), run.id()), run.name(), name_of(run.state()),
            if_present(run.has_verdict(), name_of(run.verdict())), run.manifest().job().priority(),
            run.manifest().nodes_size(), run.submitted_unix_ms(),
            if_present(run.has_started_unix_ms(), run.started_unix_ms()),
            if_present(run.has_finished_unix_ms(), run.finished_unix_ms()), name_of(run.origin()),
            run_header(run))
      .step();
}

void write_points(const Database& database, const std::string& run_id, const pb::Task& task) {
  Statement insert =
      database.prepare("INSERT INTO points VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?)");
  for (int position = 0; position < task.points_size(); ++position) {
    const pb::Point& point = task.points(position);
    pb::Point detail = point;
    pb::Point samples;
    samples.mutable_samples_us()->Swap(detail.mutable_samples_us());
    samples.mutable_sustained_samples_us()->Swap(detail.mutable_sustained_samples_us());
    detail.clear_params();
    detail.clear_metrics();
    detail.clear_judgements();
    insert
        .with(run_id, task.id(), position, if_present(point.has_node(), point.node()),
              if_present(point.has_device(), point.device()), params_to_json(point.params()),
              metrics_to_json(point.metrics()), if_present(point.has_wrong(), point.wrong()),
              blob_of(detail), blob_of(samples))
        .step();
  }
}

void write_task(const Database& database, const std::string& run_id, const pb::Task& task) {
  pb::Task detail = task;
  detail.clear_points();
  database
      .prepare(
          "INSERT INTO tasks VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11) ON CONFLICT DO "
          "UPDATE SET "
          "status = ?7, reason = ?8, started_unix_ms = ?9, finished_unix_ms = ?10, detail = ?11")
      .with(run_id, task.id(), task.round(), task.benchmark(), name_of(task.backend()),
            task.ranks(),
            if_present(task.status() != pb::TASK_STATUS_UNSPECIFIED, name_of(task.status())),
            if_present(task.has_reason(), task.reason()),
            if_present(task.has_started_unix_ms(), task.started_unix_ms()),
            if_present(task.has_finished_unix_ms(), task.finished_unix_ms()), blob_of(detail))
      .step();
  Statement insert_node = database.prepare("INSERT OR IGNORE INTO task_nodes VALUES (?, ?, ?)");
  for (const std::string& node : task.nodes()) {
    insert_node.with(node, run_id, task.id()).step();
  }
  write_points(database, run_id, task);
}

void write_judgements(const Database& database, const pb::Run& run) {
  Statement update = database.prepare(
      "UPDATE points SET judgements = ? WHERE run_id = ? AND task_id = ? AND position = ?");
  for (const pb::Task& task : run.tasks()) {
    for (int position = 0; position < task.points_size(); ++position) {
      pb::Point judged;
      *judged.mutable_judgements() = task.points(position).judgements();
      if (!judged.judgements().empty()) {
        update.with(blob_of(judged), run.id(), task.id(), position).step();
      }
    }
  }
}

void write_analysis(const Database& database, const pb::Run& run) {
  write_run(database, run);
  write_judgements(database, run);
  int position = 0;
  Statement insert_scaling =
      database.prepare("INSERT INTO scaling VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)");
  for (const pb::Scaling& entry : run.scaling()) {
    insert_scaling
        .with(run.id(), position++, entry.benchmark(), params_to_json(entry.params()),
              entry.nodes(), entry.baseline_nodes(), entry.efficiency(), entry.denominator(),
              blob_of(entry))
        .step();
  }
  position = 0;
  Statement insert_finding = database.prepare("INSERT INTO findings VALUES (?, ?, ?, ?, ?, ?, ?)");
  for (const pb::Finding& finding : run.findings()) {
    insert_finding
        .with(run.id(), position++, name_of(finding.kind()), finding.part(),
              name_of(finding.severity()), finding.summary(), blob_of(finding))
        .step();
  }
}

}  // namespace

Store::Store(const fs::path& path) : Store(path, lock_store(path)) {}

Store::Store(const fs::path& path, StoreLock lock)
    : StoreReader(open_for_writing(path)), lock_(std::move(lock)) {}

void Store::create_run(pb::Run& run) {
  write_run(database(), run);
  run.set_id(std::to_string(database().single_integer("SELECT last_insert_rowid()")));
}

void Store::save_progress(const pb::Run& run, int first_new_task) {
  database().in_transaction([&] {
    write_run(database(), run);
    for (int i = first_new_task; i < run.tasks_size(); ++i) {
      write_task(database(), run.id(), run.tasks(i));
    }
  });
}

void Store::save_task(const std::string& run_id, const pb::Task& task) {
  database().in_transaction([&] { write_task(database(), run_id, task); });
}

void Store::finish_run(const pb::Run& run) {
  database().in_transaction([&] { write_analysis(database(), run); });
}

void Store::add_ended_run(pb::Run& run) {
  database().in_transaction([&] {
    create_run(run);
    for (const pb::Task& task : run.tasks()) {
      write_task(database(), run.id(), task);
    }
    write_analysis(database(), run);
  });
}

void Store::save_node(const pb::Node& node) {
  database()
      .prepare("INSERT OR REPLACE INTO nodes VALUES (?, ?)")
      .with(node.name(), blob_of(node))
      .step();
}

void Store::forget_node(const std::string& name) {
  database().prepare("DELETE FROM nodes WHERE name = ?").with(name).step();
}

}  // namespace fabricbench
