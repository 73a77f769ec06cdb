#include "controller/fabric/loads.h"

#include <algorithm>
#include <limits>
#include <tuple>

#include "controller/fabric/diagnosis.h"

namespace fabricbench {
namespace {

// Routing never spreads flows perfectly. So a declared capacity that no load reaches is only a
// floor, at this share.
constexpr double kDeclaredCapacityFloor = 0.8;

struct Tally {
  Load load;
  double forward_gb_per_s = 0;
  double reverse_gb_per_s = 0;
  // On a fabric without faults.
  double healthy_gb_per_s = 0;
  // The same, held back by faulty switches, uplinks and rails, which cost capacity too.
  double hindered_gb_per_s = 0;
};

// The share that known faults leave a flow: all of them, and the composite ones alone.
std::pair<double, double> shares_left(const Diagnosis& diagnosis, const Probe& flow,
                                      std::vector<FabricPart>& parts) {
  double by_any = 1;
  double by_composites = 1;
  diagnosis.list_parts(flow.a, flow.b, flow.rail, parts);
  for (const FabricPart& part : parts) {
    if (const Hypothesis* hypothesis = diagnosis.suspicion(part)) {
      by_any = std::min(by_any, hypothesis->share);
      by_composites = std::min(by_composites, is_composite(part) ? hypothesis->share : 1);
    }
  }
  return {by_any, by_composites};
}

std::vector<Tally> tally_loads(const Diagnosis& diagnosis) {
  const Layout& layout = diagnosis.layout();
  std::map<std::tuple<std::uint32_t, int, int, int>, Tally> tallies;
  std::vector<FabricPart> parts;
  for (size_t index = 0; index < diagnosis.probes().size(); ++index) {
    const Probe& flow = diagnosis.probes()[index];
    if (!flow.task->under_load() || flow.broken) {
      continue;
    }
    const Layout::Meeting meeting = layout.meeting(flow.a, flow.b);
    const int rail = load_rail(layout, meeting.side_a, meeting.side_b, flow.rail);
    Tally& tally = tallies[{flow.task->round(), rail, meeting.side_a, meeting.side_b}];
    Load& load = tally.load;
    std::tie(load.round, load.rail, load.a, load.b) =
        std::tuple(flow.task->round(), rail, meeting.side_a, meeting.side_b);
    load.flows.push_back(static_cast<int>(index));
    load.suspect_below = flow.suspect_below;
    load.fault_below = flow.fault_below;
    // A flow that is often starved has a median far from its mean; one that is good has not.
    const bool good = flow.grade == Grade::good;
    tally.forward_gb_per_s += good ? flow.forward_gb_per_s : flow.mean_forward_gb_per_s;
    tally.reverse_gb_per_s += good ? flow.reverse_gb_per_s : flow.mean_reverse_gb_per_s;
    const double expected =
        diagnosis.set().standards[flow.standard].expected_gb_per_s.value_or(flow.gb_per_s());
    const auto [by_any, by_composites] = shares_left(diagnosis, flow, parts);
    tally.healthy_gb_per_s += expected;
    tally.hindered_gb_per_s += expected * by_composites;
    load.offered_gb_per_s += expected * by_any;
  }
  std::vector<Tally> all;
  for (auto& [key, tally] : tallies) {
    tally.load.carried_gb_per_s = std::min(tally.forward_gb_per_s, tally.reverse_gb_per_s);
    all.push_back(std::move(tally));
  }
  return all;
}

// In NICs of one rail. Infinite where no ratio is declared for the switch or for those beneath it.
double declared_nics(const Layout& layout, int index) {
  const SwitchGroup& group = layout.switches()[index];
  double beneath = group.children.empty() ? std::numeric_limits<double>::infinity() : 0;
  for (const int child : group.children) {
    beneath += declared_nics(layout, child);
  }
  return group.oversubscription
             ? std::min(beneath, static_cast<double>(group.cabled_nodes) / *group.oversubscription)
             : beneath;
}

std::optional<double> declared_gb_per_s(const Layout& layout, const Tally& tally) {
  const Load& load = tally.load;
  if (!layout.switches()[load.a].oversubscription || !layout.switches()[load.b].oversubscription) {
    return std::nullopt;
  }
  const double flow_gb_per_s = tally.healthy_gb_per_s / static_cast<double>(load.flows.size());
  return std::min(declared_nics(layout, load.a), declared_nics(layout, load.b)) * flow_gb_per_s *
         (load.rail == kNone ? layout.rail_count() : 1);
}

// What like loads carried, from each pair of switches' latest.
struct LoadPeers {
  double level_gb_per_s = 0;
  size_t count = 0;
};

LoadPeers peers_among(const std::vector<Tally*>& like) {
  std::map<FabricPart, double> latest;
  for (const Tally* tally : like) {
    latest[path_part(tally->load.a, tally->load.b, tally->load.rail)] =
        tally->load.carried_gb_per_s;
  }
  std::vector<double> values;
  values.reserve(latest.size());
  for (const auto& [pair, carried] : latest) {
    values.push_back(carried);
  }
  return {.level_gb_per_s = healthy_level(values), .count = values.size()};
}

bool lies_beneath(const Layout& layout, int group, int top) {
  while (group != kNone && group != top) {
    group = layout.switches()[group].parent;
  }
  return group == top;
}

// What suspect uplinks lower in the tree take from a load.
double lost_beneath(const Layout& layout, const LoadSet& lower, const Load& load) {
  double lost_gb_per_s = 0;
  for (const Hypothesis& hypothesis : lower.hypotheses) {
    const Load& seen = lower.loads[hypothesis.support.back()];
    if ((load.rail == kNone || seen.rail == kNone || load.rail == seen.rail) &&
        (lies_beneath(layout, seen.a, load.a) || lies_beneath(layout, seen.a, load.b))) {
      lost_gb_per_s += (seen.expected_gb_per_s.value_or(0) - seen.carried_gb_per_s) *
                       (hypothesis.part.kind == FabricPartKind::uplink ? 1 : 2);
    }
  }
  return lost_gb_per_s;
}

void grade_load(const Layout& layout, const LoadPeers& peers, const LoadSet& lower, Tally& tally) {
  Load& load = tally.load;
  std::optional<double> capacity = declared_gb_per_s(layout, tally);
  const double wanted = std::min(capacity.value_or(0), tally.healthy_gb_per_s);
  if (!capacity || (peers.count > 2 && peers.level_gb_per_s >= kDeclaredCapacityFloor * wanted)) {
    capacity = peers.count > 1 ? std::optional(peers.level_gb_per_s) : std::nullopt;
  } else if (peers.level_gb_per_s < load.suspect_below * wanted) {
    load.fault_below = std::min(load.fault_below, kDeclaredCapacityFloor);
  }
  if (!capacity && load.is_saturated()) {
    load.grade = Grade::unclear;
    return;
  }
  const double unhindered =
      std::min(capacity.value_or(tally.healthy_gb_per_s), tally.healthy_gb_per_s);
  const double hindrance =
      tally.healthy_gb_per_s > 0 ? tally.hindered_gb_per_s / tally.healthy_gb_per_s : 1;
  const double expected =
      std::min(load.offered_gb_per_s, unhindered * hindrance) - lost_beneath(layout, lower, load);
  if (expected > 0) {
    load.expected_gb_per_s = expected;
    load.share = load.carried_gb_per_s / expected;
    // One that could not ask for the full rate clears only faults that are worse than its own.
    load.relative = load.carried_gb_per_s / std::max(unhindered, peers.level_gb_per_s);
  }
  load.grade = load.share < load.suspect_below ? Grade::slow : Grade::good;
}

void explain_level(const Layout& layout, const std::vector<Tally*>& tallies, LoadSet& set) {
  const auto first = static_cast<int>(set.loads.size());
  std::vector<const Observation*> observations;
  for (const Tally* tally : tallies) {
    observations.push_back(&tally->load);
    set.loads.push_back(tally->load);
  }
  const PartLister list_parts = [&](const Observation& seen, std::vector<FabricPart>& parts) {
    parts = {path_part(seen.a, seen.b, seen.rail), uplink_part(seen.a, seen.rail),
             uplink_part(seen.b, seen.rail),
             FabricPart{FabricPartKind::switches, layout.switches()[seen.a].parent, 0, seen.rail}};
  };
  for (Hypothesis& hypothesis : explain(observations, list_parts, true).hypotheses) {
    for (int& index : hypothesis.support) {
      index += first;
    }
    // A load takes all nodes of two switches from other retests, so it is repeated no more than it
    // must be.
    const int parent = layout.switches()[set.loads[hypothesis.support.front()].a].parent;
    const bool no_third_switch = layout.switches()[parent].children.size() == 2;
    hypothesis.settled =
        hypothesis.confirmed && (hypothesis.alternatives.empty() || no_third_switch);
    set.hypotheses.push_back(std::move(hypothesis));
  }
}

}  // namespace

int load_rail(const Layout& layout, int a, int b, int rail) {
  return a != kNone && layout.switches()[a].per_rail && layout.switches()[b].per_rail ? rail
                                                                                      : kNone;
}

LoadSet examine_loads(const Diagnosis& diagnosis) {
  const Layout& layout = diagnosis.layout();
  LoadSet set;
  // In an exhaustive round the flows cross every which way, and form no loads.
  std::vector<Tally> tallies =
      diagnosis.set().rules.exhaustive ? std::vector<Tally>{} : tally_loads(diagnosis);
  std::map<int, std::vector<Tally*>> by_height;
  for (Tally& tally : tallies) {
    if (tally.load.a != kNone) {
      by_height[layout.switches()[layout.switches()[tally.load.a].parent].height].push_back(&tally);
    } else {
      tally.load.grade = tally.load.is_saturated() ? Grade::unclear : Grade::good;
      set.loads.push_back(tally.load);
    }
  }
  for (const auto& [height, level] : by_height) {
    std::map<std::tuple<size_t, bool, double>, std::vector<Tally*>> classes;
    for (Tally* tally : level) {
      const Load& load = tally->load;
      const size_t nodes =
          std::min(layout.switches()[load.a].nodes.size(), layout.switches()[load.b].nodes.size());
      classes[{nodes, load.rail == kNone,
               layout.rail(std::max(0, load.rail)).link_gbit_per_s.value_or(0)}]
          .push_back(tally);
    }
    for (const auto& [key, like] : classes) {
      const LoadPeers peers = peers_among(like);
      for (Tally* tally : like) {
        grade_load(layout, peers, set, *tally);
      }
    }
    explain_level(layout, level, set);
  }
  return set;
}

}  // namespace fabricbench
