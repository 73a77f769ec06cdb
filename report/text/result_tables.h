#pragma once

#include <string>

#include "common/names.h"

namespace fabricbench {

// One table for each step that has results, and one for scaling efficiency.
std::string render_results(const pb::Run& run);

// What tells the scaling series of one benchmark apart: a size, or "weak" and "strong".
std::string scaling_case(const pb::Scaling& entry);

}  // namespace fabricbench
