#pragma once

#include <map>
#include <string>

namespace fabricbench {

// The YAML of each transformer shape that is built in, by name.
const std::map<std::string, std::string>& built_in_models();

}  // namespace fabricbench
