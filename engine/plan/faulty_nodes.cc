#include "engine/plan/faulty_nodes.h"

#include <optional>
#include <vector>

#include "engine/analysis/analysis.h"
#include "engine/analysis/trial_run.h"

namespace fabricbench {
namespace {

bool is_part_of_a_node(const pb::Finding& finding) {
  return finding.kind() == pb::FINDING_KIND_GPU || finding.kind() == pb::FINDING_KIND_GPU_LINK ||
         finding.kind() == pb::FINDING_KIND_NIC || finding.kind() == pb::FINDING_KIND_NODE;
}

// A step under way has named them in its first round. Nothing if it has not begun, or if it was
// begun by an older release, whose tasks do not say why they were skipped.
std::optional<std::vector<std::string>> nodes_skipped_as_faulty(const pb::Run& run,
                                                                std::uint32_t step) {
  if (run.tasks().rbegin()->step() != step) {
    return std::nullopt;
  }
  std::vector<std::string> nodes;
  for (const pb::Task& task : run.tasks()) {
    if (task.step() != step || task.status() != pb::TASK_STATUS_SKIPPED || task.ranks() > 0) {
      continue;
    }
    if (!task.has_reason_code()) {
      return std::nullopt;
    }
    if (task.reason_code() == pb::REASON_CODE_FOUND_FAULTY) {
      nodes.push_back(task.nodes(0));
    }
  }
  return nodes;
}

std::vector<std::string> nodes_found_faulty(pb::Run& run, std::uint32_t step) {
  if (auto skipped = nodes_skipped_as_faulty(run, step)) {
    return *skipped;
  }
  // A plan that is only drawn up has tasks without results.
  TrialRun earlier_steps(run, [&](const pb::Task& task) {
    return task.step() < step && task.status() != pb::TASK_STATUS_UNSPECIFIED;
  });
  analyze(earlier_steps.run());
  std::vector<std::string> nodes;
  for (const pb::Finding& finding : earlier_steps.run().findings()) {
    if (finding.severity() != pb::SEVERITY_INFO && is_part_of_a_node(finding)) {
      nodes.push_back(finding.nodes(0));
    }
  }
  return nodes;
}

void add_nodes_with_tenants(const pb::Run& run, FaultyNodes& faulty) {
  for (const pb::Task& task : run.tasks()) {
    for (const pb::Rank& rank : task.rank_details()) {
      if (rank.yielded()) {
        faulty.try_emplace(rank.node(), Reason{pb::REASON_CODE_TENANT, rank.reason()});
      }
    }
  }
}

}  // namespace

FaultyNodes faulty_nodes(pb::Run& run, std::uint32_t step) {
  const pb::Job& job = run.manifest().job();
  FaultyNodes faulty;
  if (job.yield_to_tenants()) {
    add_nodes_with_tenants(run, faulty);
  }
  // Nothing can have been found before the first step.
  if (job.skip_faulty() && step > 1 && !run.tasks().empty()) {
    for (const std::string& node : nodes_found_faulty(run, step)) {
      faulty[node] = {pb::REASON_CODE_FOUND_FAULTY, "it was found faulty earlier in the run"};
    }
  }
  return faulty;
}

}  // namespace fabricbench
