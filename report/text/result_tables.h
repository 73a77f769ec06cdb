#pragma once

#include <string>

#include "common/names.h"

namespace fabricbench {

// One table for each step that has results, and one for scaling efficiency.
std::string render_results(const pb::Run& run);

}  // namespace fabricbench
