#pragma once

#include <string>

#include "common/names.h"

namespace fabricbench {

// The verdict and findings first, then what was not measured, then the results.
std::string render_run(const pb::Run& run, bool colour);
// The words that every format uses.
std::string run_title(const pb::Run& run);
std::string finding_title(const pb::Finding& finding);
std::vector<std::string> untested_lines(const pb::Run& run);

// What --dry-run prints.
std::string render_plan(const pb::Run& plan);

}  // namespace fabricbench
