#pragma once

#include <map>
#include <string>
#include <vector>

#include "domain/params.h"
#include "proto/agent_stream.pb.h"

namespace fabricbench {

struct TaskEvidence {
  const pb::TaskSpec& spec;
  const pb::BenchmarkSpec& benchmark;
  // The step may leave out cases that the hardware cannot do.
  bool optional;
  std::map<std::string, pb::NodeReport> reports;
  std::vector<std::uint32_t> absent_ranks;
};

// Fills in a planned task from its nodes' reports. It is ok only if every rank ended well, and
// every case was measured, checked and right.
void complete_task(TaskEvidence evidence, pb::Task& task);

// The task as it was planned, with a record of the try that has ended.
pb::Task retry_of(const pb::Task& ended, const pb::TaskSpec& spec);

}  // namespace fabricbench
