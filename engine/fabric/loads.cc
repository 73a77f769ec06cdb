#include "engine/fabric/loads.h"

#include <algorithm>
#include <limits>
#include <tuple>

#include "common/statistics.h"
#include "engine/fabric/diagnosis.h"

namespace fabricbench {
namespace {

// Routing never spreads flows perfectly. So a declared capacity that no load reaches is only a
// floor, at this share.
constexpr double kDeclaredCapacityFloor = 0.8;
// Two loads that fall short by more than one flow could account for are as sure as three probes.
constexpr double kWorthOfClearShortfall = 1.5;

struct Tally {
  Load load;
  double forward_gb_per_s = 0;
  double reverse_gb_per_s = 0;
  // On a fabric without faults.
  double healthy_gb_per_s = 0;
  // The same, held back by faulty switches, uplinks and rails, which cost capacity too.
  double hindered_gb_per_s = 0;
  // What each flow would carry alone.
  std::vector<double> lone_gb_per_s;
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

// Without its late flows, it asked too little of the uplinks to show a loss of `tolerance`.
bool is_too_light(const Load& load, double tolerance) {
  const auto late = static_cast<double>(load.late_flows.size());
  return late > tolerance * (late + static_cast<double>(load.flows.size()));
}

// Its sum may be low for a reason that is not in the uplinks. A late flow is such a reason, since
// it takes its share of them while the others are measured in part.
bool may_be_held_back(const Load& load) { return load.disturbed || !load.late_flows.empty(); }

bool is_void(const Load& load) { return may_be_held_back(load) && load.grade != Grade::good; }

std::vector<Tally> tally_loads(const Diagnosis& diagnosis, std::vector<Load>& set_aside) {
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
    if (flow.task->missed_gate()) {
      load.late_flows.push_back(static_cast<int>(index));
      continue;
    }
    load.flows.push_back(static_cast<int>(index));
    load.disturbed |= flow.excused || flow.neighbour;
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
    load.offered_gb_per_s += tally.lone_gb_per_s.emplace_back(expected * by_any);
  }
  std::vector<Tally> all;
  const auto tries_of = [&](int flow) {
    return diagnosis.probes()[flow].task->interruptions_size();
  };
  for (auto& [key, tally] : tallies) {
    // Flows that were repeated without the others never shared the link with them.
    if (std::ranges::adjacent_find(tally.load.flows, std::not_equal_to(), tries_of) !=
        tally.load.flows.end()) {
      continue;
    }
    if (is_too_light(tally.load, diagnosis.set().rules.tolerance)) {
      set_aside.push_back(std::move(tally.load));
      continue;
    }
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
    const Load& load = tally->load;
    if (!may_be_held_back(load) || !load.is_saturated()) {
      latest[path_part(load.a, load.b, load.rail)] = load.carried_gb_per_s;
    }
  }
  if (latest.empty()) {
    return {};
  }
  std::vector<double> values;
  values.reserve(latest.size());
  for (const auto& [pair, carried] : latest) {
    values.push_back(carried);
  }
  return {.level_gb_per_s = healthy_level(values), .count = values.size()};
}

// What uplinks lower in the tree have been seen to carry. They hold back the loads above them.
class LowerCapacities {
 public:
  explicit LowerCapacities(const LoadSet& lower) {
    std::vector<double> full;
    for (const Load& load : lower.loads) {
      if (load.is_saturated() && load.grade != Grade::slow) {
        full.push_back(load.carried_gb_per_s);
      }
      for (const int group : {load.a, load.b}) {
        const Load*& best = best_loads_[uplink_part(group, load.rail)];
        best = best == nullptr || best->carried_gb_per_s < load.carried_gb_per_s ? &load : best;
      }
    }
    usual_gb_per_s_ = full.empty() ? std::numeric_limits<double>::infinity() : median(full);
  }

  double gb_per_s(const FabricPart& uplink) const {
    const Load* best = lookup(best_loads_, uplink).value_or(nullptr);
    if (best != nullptr && best->is_saturated()) {
      return best->carried_gb_per_s;
    }
    return std::max(usual_gb_per_s_, best != nullptr ? best->carried_gb_per_s : 0);
  }

 private:
  absl::flat_hash_map<FabricPart, const Load*> best_loads_;
  double usual_gb_per_s_ = 0;
};

// Each flow can offer no more than an even share of the lower uplinks on its way.
void limit_offer(const Diagnosis& diagnosis, const LowerCapacities& capacities, Tally& tally) {
  const Layout& layout = diagnosis.layout();
  Load& load = tally.load;
  const auto lower_uplinks = [&](int index) {
    const Probe& flow = diagnosis.probes()[index];
    std::vector<FabricPart> uplinks;
    for (int group : {layout.leaf(flow.a), layout.leaf(flow.b)}) {
      for (; group != load.a && group != load.b; group = layout.switches()[group].parent) {
        uplinks.push_back(
            uplink_part(group, layout.switches()[group].per_rail ? flow.rail : kNone));
      }
    }
    return uplinks;
  };
  absl::flat_hash_map<FabricPart, double> demands;
  for (size_t i = 0; i < load.flows.size(); ++i) {
    for (const FabricPart& uplink : lower_uplinks(load.flows[i])) {
      demands[uplink] += tally.lone_gb_per_s[i];
    }
  }
  load.offered_gb_per_s = 0;
  for (size_t i = 0; i < load.flows.size(); ++i) {
    double share = 1;
    for (const FabricPart& uplink : lower_uplinks(load.flows[i])) {
      share = std::min(share, capacities.gb_per_s(uplink) / demands.at(uplink));
    }
    load.offered_gb_per_s += share * tally.lone_gb_per_s[i];
  }
}

// `least_gb_per_s` follows from loads between switches of other sizes, or is 0.
void grade_load(const Layout& layout, const LoadPeers& peers, double least_gb_per_s, Tally& tally) {
  Load& load = tally.load;
  load.relative = load.carried_gb_per_s;
  std::optional<double> capacity = declared_gb_per_s(layout, tally);
  const double wanted = std::min(capacity.value_or(0), tally.healthy_gb_per_s);
  const double level = std::max(peers.level_gb_per_s, least_gb_per_s);
  if (!capacity || (peers.count > 2 && level >= kDeclaredCapacityFloor * wanted)) {
    capacity =
        peers.count > 1 || level > load.carried_gb_per_s ? std::optional(level) : std::nullopt;
  } else if (level < load.suspect_below * wanted) {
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
  if (const double expected = std::min(load.offered_gb_per_s, unhindered * hindrance);
      expected > 0) {
    load.expected_gb_per_s = expected;
    load.share = load.carried_gb_per_s / expected;
    if (expected - load.carried_gb_per_s > std::ranges::max(tally.lone_gb_per_s)) {
      load.worth = kWorthOfClearShortfall;
    }
  }
  load.grade = load.share < load.suspect_below ? Grade::slow : Grade::good;
}

void grade_level(const Diagnosis& diagnosis, const LoadSet& lower,
                 const std::vector<Tally*>& tallies) {
  const Layout& layout = diagnosis.layout();
  const LowerCapacities capacities(lower);
  std::map<std::pair<bool, double>, std::map<size_t, std::vector<Tally*>>> classes;
  for (Tally* tally : tallies) {
    limit_offer(diagnosis, capacities, *tally);
    const Load& load = tally->load;
    const size_t nodes =
        std::min(layout.switches()[load.a].nodes.size(), layout.switches()[load.b].nodes.size());
    classes[{load.rail == kNone, layout.rail(std::max(0, load.rail)).link_gbit_per_s.value_or(0)}]
           [nodes]
               .push_back(tally);
  }
  for (const auto& [kind, by_size] : classes) {
    std::map<size_t, LoadPeers> peers_by_size;
    for (const auto& [nodes, like] : by_size) {
      peers_by_size[nodes] = peers_among(like);
    }
    for (const auto& [nodes, like] : by_size) {
      // A switch should carry what a smaller one does, and its share of what a larger one does.
      double least_gb_per_s = 0;
      for (const auto& [size, peers] : peers_by_size) {
        const double share = std::min(1.0, static_cast<double>(nodes) / static_cast<double>(size));
        least_gb_per_s = std::max(least_gb_per_s, size == nodes ? 0 : share * peers.level_gb_per_s);
      }
      for (Tally* tally : like) {
        grade_load(layout, peers_by_size.at(nodes), least_gb_per_s, *tally);
      }
    }
  }
}

// Only one sibling may be large enough to fill a switch's uplinks. If that sibling has done better
// with another, the switch's own uplinks are likelier than the route between the two.
void prefer_the_one_uplink(Hypothesis& hypothesis) {
  if (hypothesis.part.kind == FabricPartKind::path && hypothesis.alternatives.size() == 1 &&
      hypothesis.alternatives.front().kind == FabricPartKind::uplink) {
    std::swap(hypothesis.part, hypothesis.alternatives.front());
  }
}

void explain_level(const Layout& layout, const std::vector<Tally*>& tallies, LoadSet& set) {
  const auto first = static_cast<int>(set.loads.size());
  std::vector<const Observation*> observations;
  for (const Tally* tally : tallies) {
    if (is_void(tally->load)) {
      set.set_aside.push_back(tally->load);
    } else {
      observations.push_back(&tally->load);
      set.loads.push_back(tally->load);
    }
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
    prefer_the_one_uplink(hypothesis);
    const bool is_distinct = hypothesis.part.kind == FabricPartKind::switches
                                 ? hypothesis.settled
                                 : hypothesis.alternatives.empty();
    hypothesis.settled = hypothesis.confirmed && (is_distinct || no_third_switch);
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
  if (diagnosis.set().rules.exhaustive) {
    return set;
  }
  std::vector<Tally> tallies = tally_loads(diagnosis, set.set_aside);
  std::map<int, std::vector<Tally*>> by_height;
  for (Tally& tally : tallies) {
    if (tally.load.a != kNone) {
      by_height[layout.switches()[layout.switches()[tally.load.a].parent].height].push_back(&tally);
    } else {
      tally.load.grade = tally.load.is_saturated() ? Grade::unclear : Grade::good;
      (is_void(tally.load) ? set.set_aside : set.loads).push_back(tally.load);
    }
  }
  for (const auto& [height, level] : by_height) {
    grade_level(diagnosis, set, level);
    explain_level(layout, level, set);
  }
  return set;
}

}  // namespace fabricbench
