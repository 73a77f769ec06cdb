#pragma once

#include "common/files.h"

namespace fabricbench {

// Throws bad_input if the store, which need not exist yet, is on a network file system. SQLite
// opens one there, and may corrupt it later.
void require_local_disk(const fs::path& store);

}  // namespace fabricbench
