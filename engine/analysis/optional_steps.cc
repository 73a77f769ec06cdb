#include "engine/analysis/optional_steps.h"

#include <fmt/format.h>

#include <cstdint>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "common/host_list.h"
#include "domain/backend.h"

namespace fabricbench {
namespace {

// Tasks that are equal in this ask the same of the same hardware: step, backend, nodes, ranks and
// the model of processor.
using Likeness = std::tuple<std::uint32_t, pb::Backend, int, std::uint32_t, std::string>;

Likeness likeness_of(const Analysis& analysis, const pb::Task& task) {
  const pb::Inventory& inventory = analysis.inventory(task.nodes(0));
  const bool is_on_gpus = runs_on_gpus(task.backend()) && !inventory.gpus().empty();
  return {task.step(), task.backend(), task.nodes_size(), task.ranks(),
          is_on_gpus ? inventory.gpus(0).model() : inventory.cpu().model()};
}

// Where one rank measured and another could not, or a retest could not, the hardware is built for
// it and something else was wrong. A diagnosis accounts for its own probes.
bool was_wholly_unsupported(const pb::Task& task) {
  return task.status() == pb::TASK_STATUS_UNSUPPORTED && task.points().empty() &&
         !task.has_retest_of() && !task.has_rail();
}

}  // namespace

std::string left_out_note(const std::string& step, const std::vector<std::string>& nodes,
                          const std::string& why) {
  return fmt::format("{} was left out on {}: {}", step, compress_host_list(nodes), why);
}

void excuse_optional_steps(Analysis& analysis) {
  const pb::Run& run = analysis.run();
  std::set<Likeness> measured;
  std::vector<const pb::Task*> unsupported;
  for (const pb::Task& task : run.tasks()) {
    if (task.has_source() || !analysis.step(task).optional()) {
      continue;
    }
    if (was_wholly_unsupported(task)) {
      unsupported.push_back(&task);
    } else if (!task.points().empty()) {
      measured.insert(likeness_of(analysis, task));
    }
  }
  int excused = 0;
  // By benchmark and sentence.
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> left_out;
  for (const pb::Task* task : unsupported) {
    // A node that refuses what its like has measured is not well, as when its memory is taken. A
    // custom program may need equipment that no inventory lists.
    if (analysis.benchmark(*task).custom() || !measured.contains(likeness_of(analysis, *task))) {
      analysis.account_for(*task);
      ++excused;
      std::vector<std::string>& nodes = left_out[{task->benchmark(), task->reason()}];
      nodes.insert(nodes.end(), task->nodes().begin(), task->nodes().end());
    }
  }
  for (const auto& [key, nodes] : left_out) {
    analysis.note(left_out_note(key.first, nodes, key.second));
  }
  if (excused == run.tasks_size() && run.unmeasured().empty()) {
    analysis.unmeasured("none of the job's benchmarks applies to these nodes");
  }
}

}  // namespace fabricbench
