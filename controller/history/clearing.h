// Whether a run has tested a known fault again, at least as strictly as the runs that showed it.
#pragma once

#include <map>
#include <optional>

#include "controller/history/demands.h"
#include "controller/history/passed_checks.h"

namespace fabricbench {

// What a run that did not see a fault has done toward clearing it.
struct Clearance {
  bool is_complete = false;
  // The measurements that need not be repeated. Several suites may have shown one fault, and then
  // no one run has them all.
  Checks passed;
  // Set if the run tried one of the fault's checks, and that is not enough.
  std::optional<std::string> objection;
};

// The run must outlast it.
class Clearer {
 public:
  // `steady` has the drift checks that the run has passed.
  Clearer(const RunIndex& run, Checks steady);

  Clearance examine(const pb::Fault& fault);

 private:
  // How one check went. With neither member set, it was not tried.
  struct Outcome {
    bool passed = false;
    std::optional<std::string> objection;
  };

  Outcome on_enough_nodes(const pb::Fault& fault, const std::string& check,
                          const std::vector<pb::Strictness>& demands);
  Outcome on_node(const pb::Fault& fault, const std::string& check,
                  const std::vector<pb::Strictness>& demands, const pb::Node& node);
  Outcome condition_on_node(const pb::Fault& fault, const std::string& check,
                            const std::vector<pb::Strictness>& demands, const pb::Node& node) const;
  const std::vector<PassedCheck>& passed_by(const pb::Task& task);
  bool is_still_suspected(const pb::Finding& finding) const;
  bool has_no_bearing(const pb::Fault& fault) const;

  const RunIndex& index_;
  const pb::Run& run_;
  Checks everywhere_;
  std::map<const pb::Task*, std::vector<PassedCheck>> passed_by_task_;
};

// One check for each metric of that part that the run has added to, and that has not drifted.
void add_steady_series(const pb::Trend& trend, const pb::Run& run, Checks& steady);

}  // namespace fabricbench
