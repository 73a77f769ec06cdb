#include "report/text/summarised_run.h"

#include "common/error.h"
#include "common/text.h"

namespace fabricbench {

std::string describe_dropped(const pb::DroppedTasks& dropped) {
  return fmt::format("{} ({}), {}", count_of(dropped.tasks(), "task"), name_of(dropped.status()),
                     count_of(dropped.points(), "result"));
}

std::vector<std::string> dropped_lines(const pb::Run& run) {
  std::vector<std::string> lines;
  lines.reserve(run.dropped_tasks_size());
  for (const pb::DroppedTasks& dropped : run.dropped_tasks()) {
    lines.push_back(dropped.benchmark() + ": " + describe_dropped(dropped));
  }
  return lines;
}

void require_points(const pb::Run& run, const std::string& consequence) {
  if (run.summarised()) {
    fail(ErrorKind::bad_input,
         "retention has dropped the results of run {0}, so {1}. `fabricbench show {0}` gives its "
         "verdict and findings",
         run.id(), consequence);
  }
}

}  // namespace fabricbench
