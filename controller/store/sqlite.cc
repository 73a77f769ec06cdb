#include "controller/store/sqlite.h"

#include <sys/resource.h>

#include "common/error.h"
#include "common/files.h"
#include "common/units.h"

namespace fabricbench {
namespace {

constexpr int kBusyTimeoutMs = 10'000;

// With less room than this, a failed write is put down to a full disk.
constexpr std::uintmax_t kLeastFreeBytes = kMiB;
constexpr const char* kFullDiskAdvice =
    "; free some space there, and see 'fabricbench prune --help'";

// SQLite reports a full disk as an I/O error when it is the shared-memory file that cannot grow.
std::string advice_on_failed_io(sqlite3* database, const fs::path& file) {
  std::error_code error;
  const fs::space_info disk = fs::space(file.parent_path(), error);
  const int cause = sqlite3_system_errno(database);
  if (cause == ENOSPC || (!error && disk.available < kLeastFreeBytes)) {
    return std::string(" (the disk is full)") + kFullDiskAdvice;
  }
  if (cause == EDQUOT) {
    return "; the disk quota is used up";
  }
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    return fmt::format("; this process may write no file larger than {} (ulimit -f)",
                       format_bytes(static_cast<double>(limit.rlim_cur)));
  }
  return cause != 0 ? fmt::format(" ({})", errno_text(cause)) : "";
}

std::string advice_on(sqlite3* database, const fs::path& file) {
  switch (sqlite3_errcode(database)) {
    case SQLITE_FULL:
      return kFullDiskAdvice;
    case SQLITE_CORRUPT:
      return "; it is damaged: restore a backup, or salvage a copy with sqlite3's .recover";
    case SQLITE_NOTADB:
      return "; if it was a store, it is damaged: restore a backup";
    case SQLITE_READONLY:
      return "; it and its directory must be writable";
    case SQLITE_CANTOPEN:
    case SQLITE_IOERR:
      return advice_on_failed_io(database, file);
    default:
      return "";
  }
}

[[noreturn]] void fail_sqlite(sqlite3* database) {
  const char* name = sqlite3_db_filename(database, "main");
  const std::string path = name != nullptr ? name : "";
  const bool wrong_file = sqlite3_errcode(database) == SQLITE_NOTADB;
  fail(wrong_file ? ErrorKind::bad_input : ErrorKind::unavailable, "the store {}: {}{}", path,
       sqlite3_errmsg(database), advice_on(database, path));
}

}  // namespace

Statement::Statement(sqlite3* database, const char* sql)
    : database_(database), statement_(nullptr, sqlite3_finalize) {
  sqlite3_stmt* prepared = nullptr;
  check(sqlite3_prepare_v2(database, sql, -1, &prepared, nullptr));
  statement_.reset(prepared);
}

bool Statement::step() {
  const int status = sqlite3_step(statement_.get());
  if (status != SQLITE_ROW && status != SQLITE_DONE) {
    fail_sqlite(database_);
  }
  return status == SQLITE_ROW;
}

std::optional<std::int64_t> Statement::integer(int column) const {
  if (sqlite3_column_type(statement_.get(), column) == SQLITE_NULL) {
    return std::nullopt;
  }
  return sqlite3_column_int64(statement_.get(), column);
}

std::string Statement::bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
  return data == nullptr ? "" : std::string(data, sqlite3_column_bytes(statement_.get(), column));
}

void Statement::bind(int index, double value) {
  check(sqlite3_bind_double(statement_.get(), index, value));
}

void Statement::bind(int index, const std::string& text) {
  check(sqlite3_bind_text64(statement_.get(), index, text.data(), text.size(), SQLITE_TRANSIENT,
                            SQLITE_UTF8));
}

void Statement::bind(int index, const Blob& blob) {
  check(sqlite3_bind_blob64(statement_.get(), index, blob.bytes.data(), blob.bytes.size(),
                            SQLITE_TRANSIENT));
}

void Statement::check(int status) const {
  if (status != SQLITE_OK) {
    fail_sqlite(database_);
  }
}

Database::Database(const std::string& path, int flags) : handle_(nullptr, sqlite3_close_v2) {
  sqlite3* opened = nullptr;
  const int status = sqlite3_open_v2(path.c_str(), &opened, flags, nullptr);
  handle_.reset(opened);
  if (status != SQLITE_OK) {
    fail(ErrorKind::bad_input, "cannot open the store {}: {}", path,
         sqlite3_system_errno(opened) != 0 ? errno_text(sqlite3_system_errno(opened))
                                           : sqlite3_errstr(status));
  }
  sqlite3_busy_timeout(opened, kBusyTimeoutMs);
  if ((flags & SQLITE_OPEN_READWRITE) != 0 && sqlite3_db_readonly(opened, "main") == 1) {
    fail(ErrorKind::bad_input, "the store {} is read-only", path);
  }
}

void Database::execute(const std::string& sql) const {
  if (sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) {
    fail_sqlite(handle_.get());
  }
}

std::int64_t Database::single_integer(const char* sql) const {
  Statement query = prepare(sql);
  return query.step() ? query.integer(0).value_or(0) : 0;
}

void Database::copy_to(const Database& target) const {
  sqlite3_backup* backup = sqlite3_backup_init(target.handle_.get(), "main", handle_.get(), "main");
  // In one step, so that it is from one moment and no write starts it over.
  const int status = backup != nullptr ? sqlite3_backup_step(backup, -1) : SQLITE_ERROR;
  if (sqlite3_backup_finish(backup) != SQLITE_OK || status != SQLITE_DONE) {
    fail_sqlite(target.handle_.get());
  }
}

void Database::in_transaction(const std::function<void()>& work) const {
  if (sqlite3_get_autocommit(handle_.get()) == 0) {
    work();
    return;
  }
  execute("BEGIN");
  try {
    work();
    execute("COMMIT");
  } catch (...) {
    // SQLite has often rolled back by itself, which makes this fail harmlessly.
    sqlite3_exec(handle_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    throw;
  }
}

}  // namespace fabricbench
