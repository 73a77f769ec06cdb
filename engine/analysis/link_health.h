// Which readings of links are judged.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/names.h"

namespace fabricbench {

// The rise within one task at which a counter shows a fault. Congestion and drops follow from load,
// and have none.
std::optional<std::uint64_t> alarming_rise(const std::string& counter);

// False for a port that belongs to no rail, which agents of older releases also read.
bool is_judged(const pb::Inventory& inventory, const pb::PartTelemetry& part);

}  // namespace fabricbench
