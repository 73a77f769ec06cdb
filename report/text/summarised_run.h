// A summarised run is one whose tasks and points retention has dropped. It did measure them, so no
// output may show it as a run that measured nothing: each says what is gone, or refuses the run.
#pragma once

#include <string>
#include <vector>

#include "common/names.h"

namespace fabricbench {

inline constexpr const char* kDroppedResultsTitle = "Measured, and since dropped by retention";

// "3 tasks (ok), 12 results".
std::string describe_dropped(const pb::DroppedTasks& dropped);
// One line for each benchmark and status. None for a run that is whole.
std::vector<std::string> dropped_lines(const pb::Run& run);

// Throws bad_input for a summarised run. `consequence` completes "..., so".
void require_points(const pb::Run& run, const std::string& consequence);

}  // namespace fabricbench
