// Joins what was found on each rail. A node whose NICs are all slow alike is one fault.
#pragma once

#include <cstdint>

#include "engine/fabric/diagnosis.h"

namespace fabricbench {

// What a hypothesis's support is made of.
enum class ShownBy : std::uint8_t {
  // Its indices are into Diagnosis::probes(), and the ends of a path are nodes.
  probes,
  // Its indices are into Diagnosis::loads(), and the ends of a path are switches.
  loads,
};

// One fault, as it will be reported.
struct Blame {
  // Its rail is that of the first hypothesis.
  FabricPart part;
  // One for each rail that it shows on.
  std::vector<const Hypothesis*> hypotheses;
  // It stands for the part on every rail: a whole node or switch.
  bool on_all_rails = false;
  ShownBy shown_by = ShownBy::probes;

  bool is_confirmed() const;
  // The typical share of the expected rate that is left.
  double share() const;
  // Those of the first hypothesis stand for all.
  const std::vector<FabricPart>& alternatives() const { return hypotheses.front()->alternatives; }
};

// `rails_tested` is how many rails the diagnosis covers. The diagnosis must outlast them.
std::vector<Blame> gather_blames(const Diagnosis& diagnosis, size_t rails_tested);

}  // namespace fabricbench
