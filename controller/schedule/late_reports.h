#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "common/names.h"
#include "proto/agent_stream.pb.h"

namespace fabricbench {

// The reports that a run has given up on. One that comes after all changes no result, but the run
// says so, since it may have shown a fault.
class LateReports {
 public:
  // `task` still has the name of its attempt.
  void give_up_on(const pb::Task& task, const std::string& node);
  // The note for the run, the first time that such a report comes.
  std::optional<std::string> note_on(const std::string& node, const pb::FromAgent& message);

 private:
  // By attempt and node.
  std::map<std::pair<std::string, std::string>, std::uint32_t> task_ids_;
};

}  // namespace fabricbench
