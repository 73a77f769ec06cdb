// Joins what was found on each rail. A node whose NICs are all slow alike is one fault.
#pragma once

#include "engine/fabric/diagnosis.h"

namespace fabricbench {

struct Blame {
  // Its rail is that of the first hypothesis.
  FabricPart part;
  // One for each rail that it shows on.
  std::vector<const Hypothesis*> hypotheses;
  // It stands for the part on every rail: a whole node or switch.
  bool on_all_rails = false;
  // The support is in Diagnosis::loads(), not probes().
  bool by_load = false;

  bool is_confirmed() const;
  // The typical share of the expected rate that is left.
  double share() const;
};

// Every hypothesis is in one of them. `rails_tested` is how many rails the diagnosis covers.
std::vector<Blame> gather_blames(const Diagnosis& diagnosis, size_t rails_tested);

}  // namespace fabricbench
