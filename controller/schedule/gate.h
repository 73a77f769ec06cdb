#pragma once

#include <set>
#include <string>
#include <vector>

#include "common/clock/time_source.h"

namespace fabricbench {

// Holds the attempts of a round until all are ready, so that they measure at the same time.
class Gate {
 public:
  explicit Gate(const TimeSource& time = real_time()) : time_(time) {}

  void expect(const std::string& attempt) { awaited_.insert(attempt); }
  // The gate opens `patience_s` from now at the latest, unless another attempt arrives first.
  void arrive(const std::string& attempt, double patience_s);
  void forget(const std::string& attempt);

  // The attempts to let through now, if any. From then on only those are waited for, so one that
  // hangs delays the round once.
  std::vector<std::string> open_if_due();
  // The gate has opened without it at least once.
  bool was_missed_by(const std::string& attempt) const { return late_.contains(attempt); }

 private:
  const TimeSource& time_;
  std::set<std::string> awaited_;
  std::set<std::string> waiting_;
  std::set<std::string> late_;
  Clock::time_point due_;
};

}  // namespace fabricbench
