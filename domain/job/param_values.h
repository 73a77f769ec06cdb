// Parameter values, from the text that users write.
#pragma once

#include <string>
#include <vector>

#include "domain/params.h"

namespace fabricbench {

inline constexpr size_t kMaxCasesPerStep = 1000;

// One value, or several separated by commas. Sizes and shapes may be ranges: "8..1G" doubles, and
// "8..1G:4" quadruples. Throws bad_input.
std::vector<pb::Value> parse_values(const pb::ParamSpec& spec, const std::string& text);
// Throws bad_input unless there is exactly one.
pb::Value parse_single_value(const pb::ParamSpec& spec, const std::string& text);

pb::ParamSpec param_spec(const std::string& name, pb::ParamType type, double minimum = 0,
                         double maximum = 0);

// The settings that say how the benchmark is run, which end up in Controls.
std::vector<pb::ParamSpec> control_specs(const pb::BenchmarkSpec& benchmark);
void set_control(const std::string& name, const pb::Value& value, pb::Controls& controls);

// Every combination of the variant's sweeps, the last varying fastest.
std::vector<pb::Case> expand_cases(const pb::Variant& variant);

}  // namespace fabricbench
