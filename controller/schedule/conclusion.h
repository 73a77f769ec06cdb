#pragma once

#include <cstdint>
#include <optional>

#include "controller/schedule/run_record.h"
#include "domain/reason.h"

namespace fabricbench {

// Gives a run that has no attempt under way its state, its verdict and its place in history.
// `stop` is why it ends before its last step. An error on the way is not thrown, since a second try
// would meet it again: it is listed as unmeasured, so the run ends and cannot pass.
void conclude(RunRecord& record, const std::optional<Reason>& stop, const StoreReader& store,
              std::int64_t now_unix_ms);

}  // namespace fabricbench
