#pragma once

#include <string>

#include "common/names.h"

namespace fabricbench {

// The run's scaling efficiencies, and what each is measured against.
std::string render_scaling(const pb::Run& run);

// What tells the scaling series of one benchmark apart: a size, or "weak" and "strong".
std::string scaling_case(const pb::Scaling& entry);

}  // namespace fabricbench
