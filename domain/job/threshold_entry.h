#pragma once

#include "common/names.h"
#include "common/yaml/yaml_node.h"

namespace fabricbench {

// One entry of a step's `thresholds`. The step must have its placement. Throws bad_input.
pb::Threshold read_threshold(const YamlNode& node, const pb::BenchmarkSpec& benchmark,
                             const pb::Step& step);

}  // namespace fabricbench
