#pragma once

#include <string>

#include "common/names.h"

namespace fabricbench {

// "gemm: tflops is down 6% since the driver went from X to Y (run 7, 2026-01-31; 700.0 to 658.0)".
std::string describe_drift(const pb::Drift& drift);

}  // namespace fabricbench
