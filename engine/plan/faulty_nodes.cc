#include "engine/plan/faulty_nodes.h"

#include <algorithm>

#include "engine/analysis/analysis.h"

namespace fabricbench {
namespace {

constexpr std::string_view kFoundFaulty = "it was found faulty earlier in the run";

bool is_part_of_a_node(const pb::Finding& finding) {
  return finding.kind() == pb::FINDING_KIND_GPU || finding.kind() == pb::FINDING_KIND_GPU_LINK ||
         finding.kind() == pb::FINDING_KIND_NIC || finding.kind() == pb::FINDING_KIND_NODE;
}

}  // namespace

FaultyNodes faulty_nodes(const pb::Run& run, std::uint32_t step) {
  FaultyNodes faulty;
  for (int i = 0; run.manifest().job().yield_to_tenants() && i < run.tasks_size(); ++i) {
    for (const pb::Rank& rank : run.tasks(i).rank_details()) {
      if (rank.yielded()) {
        faulty.try_emplace(rank.node(), rank.reason());
      }
    }
  }
  if (!run.manifest().job().skip_faulty() || run.tasks().empty()) {
    return faulty;
  }
  // A step under way has named them in its first round.
  if (run.tasks().rbegin()->step() == step) {
    for (const pb::Task& task : run.tasks()) {
      if (task.step() == step && task.reason() == kFoundFaulty) {
        faulty[task.nodes(0)] = task.reason();
      }
    }
    return faulty;
  }
  pb::Run so_far = run;
  // A plan that is only drawn up has no results.
  auto& tasks = *so_far.mutable_tasks();
  tasks.erase(std::ranges::remove(tasks, pb::TASK_STATUS_UNSPECIFIED, &pb::Task::status).begin(),
              tasks.end());
  analyze(so_far);
  for (const pb::Finding& finding : so_far.findings()) {
    if (finding.severity() != pb::SEVERITY_INFO && is_part_of_a_node(finding)) {
      faulty[finding.nodes(0)] = kFoundFaulty;
    }
  }
  return faulty;
}

}  // namespace fabricbench
