// What showed a fault, and whether a later run has passed the same. A check is a line of text.
#pragma once

#include <map>
#include <set>
#include <string>

#include "common/names.h"
#include "proto/fleet.pb.h"

namespace fabricbench {

using Checks = std::set<std::string>;

// What must pass again before the part can be called well.
Checks checks_behind(const pb::Finding& finding, const pb::Run& run);

// Both came from one benchmark, or neither from any.
bool share_a_measurement(const Checks& a, const Checks& b);

// One for each metric of that part that the run has added to, and that has not drifted.
void add_steady_series(const pb::Trend& trend, const pb::Run& run, Checks& steady);

// What a run has passed on each node, and on each pair. The run must outlast it.
class PassedChecks {
 public:
  PassedChecks(const pb::Run& run, Checks steady);

  bool clears(const pb::Fault& fault) const;

 private:
  bool passed_all(const std::string& place, const pb::Fault& fault) const;
  bool is_still_suspected(const pb::Finding& finding) const;

  const pb::Run& run_;
  Checks everywhere_;
  std::map<std::string, Checks> by_place_;
};

}  // namespace fabricbench
