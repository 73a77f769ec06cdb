#include "controller/store/sqlite.h"

#include "common/error.h"

namespace fabricbench {
namespace {

constexpr int kBusyTimeoutMs = 10'000;

[[noreturn]] void fail_sqlite(sqlite3* database) {
  const char* path = sqlite3_db_filename(database, "main");
  const bool wrong_file = sqlite3_errcode(database) == SQLITE_NOTADB;
  fail(wrong_file ? ErrorKind::bad_input : ErrorKind::unavailable, "the store {}: {}",
       path != nullptr ? path : "", sqlite3_errmsg(database));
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

void Database::in_transaction(const std::function<void()>& work) const {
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
