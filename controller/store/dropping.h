// The writes that retention is made of. Call each within a transaction. A share is short, since a
// controller does nothing else meanwhile.
#pragma once

#include <cstdint>

#include "common/names.h"
#include "controller/store/sqlite.h"

namespace fabricbench {

enum class Dropping : std::uint8_t {
  unfinished,  // Call it again.
  finished,
  exempt,  // The run has become a baseline, or is gone.
};

// Drops most raw samples of some more of the run's tasks. Metrics and judgements stay.
Dropping thin_share(const Database& database, std::int64_t run);

// A Run that has only `dropped_tasks`, for the tasks that are stored now. It only reads.
pb::Run count_tasks(const Database& database, std::int64_t run);

// The first share marks the run as summarised, with `summary` from count_tasks(). Each deletes some
// of its tasks, and sets aside the results of nodes that no later run has measured.
Dropping summarise_share(const Database& database, std::int64_t run, const pb::Run& summary);

// Deletes what is left of a run that has been summarised.
Dropping delete_summarised(const Database& database, std::int64_t run);

Dropping delete_audit_share(const Database& database, std::int64_t before_unix_ms);

}  // namespace fabricbench
