#pragma once

#include <span>
#include <string>

#include "common/files.h"
#include "controller/store/sqlite.h"

namespace fabricbench {

struct Migration {
  const char* sql;
  // What SQL cannot do. It follows the SQL, in the same transaction.
  void (*convert)(const Database&) = nullptr;
};

// Entry i takes a store from version i to version i + 1. Released entries never change.
std::span<const Migration> schema_migrations();

// 0 for a new file. Throws, having changed nothing, for another program's database or a version
// beyond `latest`.
size_t schema_version(const Database& database, const std::string& path, size_t latest);

// Applies those of `migrations` that the store lacks, each in a transaction of its own.
void migrate(const Database& database, const std::string& path,
             std::span<const Migration> migrations);

// Opens a store for reading, in whichever known format it has. Throws not_found if there is none.
Database open_as_it_is(const fs::path& path);

}  // namespace fabricbench
