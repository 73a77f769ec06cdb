// Owners for SQLite's handles. Every failure is thrown as an Error that names the file.
#pragma once

#include <sqlite3.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

namespace fabricbench {

struct Blob {
  std::string bytes;
};

class Statement {
 public:
  Statement(sqlite3* database, const char* sql);

  // Starts the statement afresh with these values for its placeholders.
  template <typename... Values>
  Statement& with(const Values&... values) {
    reset();
    [[maybe_unused]] int index = 0;
    (bind(++index, values), ...);
    return *this;
  }

  // True while there is a row to read.
  bool step();
  // Lets go of the rows that were not read.
  void reset() { sqlite3_reset(statement_.get()); }

  std::optional<std::int64_t> integer(int column) const;
  // Text or a blob; empty for NULL.
  std::string bytes(int column) const;

 private:
  void bind(int index, std::integral auto value) {
    check(sqlite3_bind_int64(statement_.get(), index, static_cast<sqlite3_int64>(value)));
  }
  void bind(int index, double value);
  void bind(int index, const std::string& text);
  void bind(int index, const Blob& blob);
  template <typename Value>
  void bind(int index, const std::optional<Value>& value) {
    if (value) {
      bind(index, *value);
    } else {
      check(sqlite3_bind_null(statement_.get(), index));
    }
  }
  void check(int status) const;

  sqlite3* database_;
  std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)> statement_;
};

class Database {
 public:
  // `flags` are those of sqlite3_open_v2.
  Database(const std::string& path, int flags);

  Statement prepare(const char* sql) const { return {handle_.get(), sql}; }
  // Any number of statements, without placeholders.
  void execute(const std::string& sql) const;
  std::int64_t single_integer(const char* sql) const;
  // By the latest INSERT, UPDATE or DELETE.
  int changed_rows() const { return sqlite3_changes(handle_.get()); }
  // All of `work` takes effect, or none of it; and all that it reads is from one moment. Within
  // another transaction, it is part of that one.
  void in_transaction(const std::function<void()>& work) const;
  // Replaces all that `target` holds.
  void copy_to(const Database& target) const;

 private:
  std::unique_ptr<sqlite3, decltype(&sqlite3_close_v2)> handle_;
};

}  // namespace fabricbench
