// Chooses a probe through one given part, and through as little else in doubt as it can.
#pragma once

#include "engine/fabric/round.h"

namespace fabricbench {

struct ProbeGoal {
  FabricPart through;
  // The hypothesis that the probe is to test; null for a part that is merely untested.
  const Hypothesis* hypothesis = nullptr;
  // The probe is of no use if it passes through this too.
  std::optional<FabricPart> avoiding;
};

class ProbeChooser {
 public:
  explicit ProbeChooser(Round& round);

  // Draws pairs at random, and adds the cheapest to the round. False if none would do.
  bool add_probe(const ProbeGoal& goal);

 private:
  // One end of the probe must be among these.
  std::vector<int> nodes_within(const FabricPart& part) const;
  int draw_partner(int node, const FabricPart& part, int draw);
  void count_used_ends(const ProbeGoal& goal);

  // The drawbacks of a pair, summed; nothing if it has no room or misses the goal.
  std::optional<int> cost_of_pair(int a, int b, const ProbeGoal& goal);
  int cost_of_part(const FabricPart& part, const ProbeGoal& goal) const;
  int cost_of_end(int node, int rail) const;
  int cost_of_distance(int a, int b, const FabricPart& through) const;

  Round& round_;
  const FabricMap& map_;
  std::vector<int> all_nodes_;
  // By node: how many of the slow probes of the goal's hypothesis it was in.
  absl::flat_hash_map<int, int> uses_;
  // Kept only to reuse its memory.
  std::vector<FabricPart> parts_;
};

}  // namespace fabricbench
