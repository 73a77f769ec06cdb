// Decides a task's status and reason.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "controller/schedule/ending.h"
#include "controller/schedule/task_result.h"

namespace fabricbench {

// Whether the ranks answered for every case.
struct CaseAccount {
  // Absent if each case was measured, or may be left out.
  std::optional<Ending> ending;
  // The cases that were left out, and why.
  std::vector<std::string> notes;
};

// `ranks` has a report for each of the task's ranks, in order.
CaseAccount account_for_cases(const TaskEvidence& evidence, std::span<const pb::RankReport> ranks);

// `task` has its points and its ranks' details. Wrong data decides first, then how the ranks ended,
// and then the cases.
void end_task(const CaseAccount& cases, const std::vector<std::uint32_t>& absent_ranks,
              pb::Task& task);

}  // namespace fabricbench
