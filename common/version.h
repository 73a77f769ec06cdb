#pragma once

namespace fabricbench {

const char* build_version();
// The git commit that was built, with "-dirty" after local edits, or "unknown".
const char* build_commit();

}  // namespace fabricbench
