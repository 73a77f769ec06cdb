#pragma once

#include <cstdint>

namespace fabricbench {

enum class Grade : std::uint8_t {
  good,
  slow,
  // Slow while it shared links with flows that were mostly good: a reason to test it alone.
  hint,
  // It says nothing: sharing or other people's work held it back, or nothing could judge it.
  unclear,
};

// One measurement of traffic between two ends, which are nodes for a probe and switches for a load.
struct Observation {
  int a = 0;
  int b = 0;
  int rail = 0;
  Grade grade = Grade::good;
  // Its rate over the rate that was expected of it; 0 if nothing got through.
  double share = 1;
  // Its rate, in any unit that is the same for all observations through a part. Less is expected of
  // a longer path, so `share` alone does not tell which of two was faster.
  double rate = 1;
  // A single observation is slow if its share is under this.
  double suspect_below = 0;
  // A part is faulty if the typical share of its observations is under this, which is lower.
  double fault_below = 0;
  // How many slow readings it counts for, if it is slow.
  double weight = 1;
  // If it is slow, one of its NICs is a likelier cause than its path, and each can have other
  // partners.
  bool points_to_its_ends = false;
  // It spread over many routes at once, so it may be fast despite one bad cable among them.
  bool averages_routes = false;

  bool is_slow() const { return grade == Grade::slow || grade == Grade::hint; }
};

}  // namespace fabricbench
