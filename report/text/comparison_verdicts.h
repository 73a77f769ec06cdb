// The values of Comparison.verdict. Scripts read them, so they never change.
#pragma once

namespace fabricbench {

inline constexpr const char* kComparisonPass = "pass";
inline constexpr const char* kComparisonRegression = "regression";
inline constexpr const char* kComparisonInconclusive = "inconclusive";

}  // namespace fabricbench
