// Gathers flows into loads, and sums what they carried and what they could have.
#pragma once

#include "engine/fabric/diagnosis.h"

namespace fabricbench {

// A load, with the further sums that grading it needs.
struct LoadTally {
  Load load;
  // What its flows would carry with no limit on the uplinks, on a fabric without faults.
  double healthy_gb_per_s = 0;
  // The same, less what faulty switches, uplinks and rails take. Those cost capacity too, which a
  // faulty NIC does not.
  double hindered_gb_per_s = 0;
  // What each of the load's flows would carry alone, given all known faults.
  std::vector<double> lone_gb_per_s;
};

// In the order of their rounds. The loads are not yet graded.
std::vector<LoadTally> tally_loads(const Diagnosis& diagnosis);

}  // namespace fabricbench
