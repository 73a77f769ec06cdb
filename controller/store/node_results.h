// One node's results, as `history` lists them.
#pragma once

#include <cstdint>
#include <string>

#include "common/names.h"
#include "controller/store/sqlite.h"
#include "proto/client_api.pb.h"

namespace fabricbench {

// Prepared once for any number of tasks.
class TaskResults {
 public:
  explicit TaskResults(const Database& database);

  // Adds an entry for each of the node's points in the task, or one without metrics if it has none.
  // A collective's points are those of each of its nodes. A task that is still running adds
  // nothing.
  void add(const std::string& node, std::int64_t run, std::int64_t task, pb::NodeHistory& history);

 private:
  Statement task_;
  Statement points_;
};

}  // namespace fabricbench
