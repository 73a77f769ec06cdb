// The keys under which records are kept.
#pragma once

#include <string>

#include "domain/part_identity.h"

namespace fabricbench {

inline std::string record_key(const pb::Fault& fault) { return key_of(fault.part_identity()); }
inline std::string record_key(const pb::Trend& trend) { return key_of(trend.part_identity()); }

}  // namespace fabricbench
