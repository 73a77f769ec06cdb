#pragma once

#include <string>

#include "common/names.h"

namespace fabricbench {

// The verdict and findings first, then what was not measured, then the results.
std::string render_run(const pb::Run& run, bool colour);
// What --dry-run prints.
std::string render_plan(const pb::Run& plan);

}  // namespace fabricbench
