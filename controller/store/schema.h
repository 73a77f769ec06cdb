#pragma once

#include <span>
#include <string>

#include "controller/store/sqlite.h"

namespace fabricbench {

// Entry i takes a store from version i to version i + 1. Released entries never change.
std::span<const char* const> schema_migrations();

// 0 for a new file. Throws, having changed nothing, for another program's database or a version
// beyond `latest`.
size_t schema_version(const Database& database, const std::string& path, size_t latest);

// Applies those of `migrations` that the store lacks, each in a transaction of its own.
void migrate(const Database& database, const std::string& path,
             std::span<const char* const> migrations);

}  // namespace fabricbench
