// What an optional step leaves out because its workers, and not the planner, found that the
// hardware cannot do it.
#pragma once

#include <string>
#include <vector>

#include "engine/analysis/findings.h"

namespace fabricbench {

// "gemm was left out on n[1-4]: ..."
std::string left_out_note(const std::string& step, const std::vector<std::string>& nodes,
                          const std::string& why);

// Accounts for such tasks with a note. A run that has nothing else has measured nothing, and cannot
// pass.
void excuse_optional_steps(Analysis& analysis);

}  // namespace fabricbench
