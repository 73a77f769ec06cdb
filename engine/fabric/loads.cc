#include "engine/fabric/loads.h"

#include <map>

#include "engine/fabric/diagnosis.h"
#include "engine/fabric/load_grading.h"
#include "engine/fabric/load_tally.h"

namespace fabricbench {
namespace {

// So many of its flows were late that the rest could not show a loss of `tolerance`.
bool is_too_light(const Load& load, double tolerance) {
  const auto late = static_cast<double>(load.late_flows.size());
  return late > tolerance * (late + static_cast<double>(load.flows.size()));
}

// A load that may have been held back counts only if it was good all the same.
void keep_or_set_aside(const Load& graded, LoadSet& set) {
  if (graded.may_be_held_back() && graded.grade != Grade::good) {
    set.set_aside.push_back(graded);
  } else {
    set.loads.push_back(graded);
  }
}

// Only one sibling may be large enough to fill a switch's uplinks, so that all slow loads are
// between the same two. If that sibling has done better with another switch, the first one's
// uplinks are likelier than the path between the two.
void prefer_the_one_uplink(Hypothesis& hypothesis) {
  if (hypothesis.part.kind == FabricPartKind::path && hypothesis.alternatives.size() == 1 &&
      hypothesis.alternatives.front().kind == FabricPartKind::uplink) {
    std::swap(hypothesis.part, hypothesis.alternatives.front());
  }
}

// A load takes all nodes of two switches away from other retests. So unlike a probe it is repeated,
// once confirmed, only while a load with a third switch could change which part is named.
bool needs_no_more_loads(const Hypothesis& hypothesis, const SwitchGroup& parent) {
  if (!hypothesis.confirmed) {
    return false;
  }
  if (parent.children.size() == 2) {
    return true;
  }
  return hypothesis.part.kind == FabricPartKind::switch_group ? hypothesis.settled
                                                              : hypothesis.alternatives.empty();
}

// The tier is the set's loads from index `first` on.
void explain_tier(const FabricMap& map, size_t first, LoadSet& set) {
  std::vector<const Observation*> observations;
  for (const Load& load : std::span(set.loads).subspan(first)) {
    observations.push_back(&load);
  }
  const PartLister list_parts = [&](const Observation& load, std::vector<FabricPart>& parts) {
    parts = {path_part(load.a, load.b, load.rail), uplink_part(load.a, load.rail),
             uplink_part(load.b, load.rail), switch_part(map.switches()[load.a].parent, load.rail)};
  };
  Explanation explanation = explain(observations, list_parts, Repeats::possible);
  for (Hypothesis& hypothesis : explanation.hypotheses) {
    for (int& index : hypothesis.support) {
      index += static_cast<int>(first);
    }
    prefer_the_one_uplink(hypothesis);
    const int parent = map.switches()[set.loads[hypothesis.support.front()].a].parent;
    hypothesis.settled = needs_no_more_loads(hypothesis, map.switches()[parent]);
    set.hypotheses.push_back(std::move(hypothesis));
  }
}

}  // namespace

LoadSet examine_loads(const Diagnosis& diagnosis) {
  const FabricMap& map = diagnosis.map();
  LoadSet set;
  // In an exhaustive round the flows cross in all directions, and form no loads.
  if (diagnosis.rules().exhaustive) {
    return set;
  }
  std::vector<LoadTally> tallies;
  for (LoadTally& tally : tally_loads(diagnosis)) {
    if (is_too_light(tally.load, diagnosis.rules().tolerance)) {
      set.set_aside.push_back(std::move(tally.load));
    } else {
      tallies.push_back(std::move(tally));
    }
  }
  std::map<int, std::vector<LoadTally*>> tiers_by_height;
  for (LoadTally& tally : tallies) {
    Load& load = tally.load;
    if (load.is_between_switches()) {
      const SwitchGroup& parent = map.switches()[map.switches()[load.a].parent];
      tiers_by_height[parent.height].push_back(&tally);
    } else {
      // Nothing says what unknown links should carry, so this load is never slow.
      load.grade = load.is_saturated() ? Grade::unclear : Grade::good;
      keep_or_set_aside(load, set);
    }
  }
  for (const auto& [height, tier] : tiers_by_height) {
    grade_loads(diagnosis, set.loads, tier);
    const size_t first = set.loads.size();
    for (const LoadTally* tally : tier) {
      keep_or_set_aside(tally->load, set);
    }
    explain_tier(map, first, set);
  }
  return set;
}

}  // namespace fabricbench
