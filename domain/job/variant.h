// From the text of a step's parameters to its sweeps and controls on one backend.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/names.h"

namespace fabricbench {

// A parameter's text, and what to put in front of a complaint about it.
struct ParamSetting {
  std::string text;
  std::string origin;
};
// By the name that users type.
using ParamSettings = std::map<std::string, ParamSetting>;

// The benchmark's parameters, and then its controls.
std::vector<std::string> settable_names(const pb::BenchmarkSpec& benchmark);

// Fills in the backend's defaults for what is not set. Throws bad_input.
pb::Variant resolve_variant(const pb::BenchmarkSpec& benchmark, pb::Backend backend,
                            ParamSettings settings);

}  // namespace fabricbench
