#pragma once

#include "controller/store/sqlite.h"

namespace fabricbench {

// Format 2 named parts, checks and the conditions of a series in words. This gives every fault and
// trend its types and its new key. Call it within the migration's transaction, while the tables of
// runs are still as in format 2.
void migrate_records_to_format_3(const Database& database);

}  // namespace fabricbench
