#pragma once

#include <string>

#include "common/names.h"

namespace fabricbench {

// The rates of each kind of path, the loads, and what was covered.
std::string render_fabric(const pb::Fabric& fabric, const pb::Catalog& catalog);

}  // namespace fabricbench
