#include "engine/fabric/disturbed.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "engine/fabric/pairing.h"

namespace fabricbench {
namespace {

bool has_disturbances(const pb::Task& task) {
  return std::ranges::any_of(task.rank_details(),
                             [](const pb::Rank& rank) { return !rank.disturbances().empty(); });
}

bool shares_its_nics(const pb::Task& task) {
  return std::ranges::any_of(task.rank_details(), [](const pb::Rank& rank) {
    return std::ranges::count(rank.disturbances(), pb::DISTURBANCE_KIND_TRAFFIC,
                              &pb::Disturbance::kind) > 0;
  });
}

// Load can make a probe outlast its deadline. It makes no data wrong, and breaks no hardware.
bool merely_timed_out(const pb::Task& task) {
  return std::ranges::count(task.rank_details(), pb::TASK_STATUS_TIMEOUT, &pb::Rank::status) > 0 &&
         std::ranges::none_of(task.rank_details(), &pb::Rank::hardware_fault) &&
         std::ranges::none_of(task.points(), &pb::Point::wrong);
}

// A contended CPU stays within its node. A tenant, or its traffic, may cross any uplink above it.
std::optional<BusyNode> as_busy_node(const pb::Rank& rank) {
  std::optional<BusyNode> busy;
  for (const pb::Disturbance& disturbance : rank.disturbances()) {
    if (disturbance.kind() != pb::DISTURBANCE_KIND_CPU) {
      busy = {rank.node(), disturbance.kind(), disturbance.description()};
    }
  }
  return busy;
}

// Which uplinks a busy node may have been using in each round.
class BusyLinks {
 public:
  BusyLinks(const Layout& layout, const ProbeSet& set) : layout_(layout) {
    std::set<std::uint32_t> rounds;
    std::map<std::pair<int, int>, Sightings> by_port;
    for (const Probe& probe : set.probes) {
      rounds.insert(probe.task->round());
      for (const pb::Rank& rank : probe.task->rank_details()) {
        if (as_busy_node(rank)) {
          by_port[{node_of(probe, rank), probe.rail}];
        }
      }
    }
    note_sightings(set, by_port);
    for (const std::uint32_t round : rounds) {
      for (const auto& [port, sightings] : by_port) {
        if (const auto busy = busy_around(sightings, round)) {
          mark(round, port.first, port.second, *busy);
        }
      }
      for (const pb::Rank* rank : set.rules.yielded_ranks) {
        const int node = layout.find_node(rank->node());
        for (int rail = 0; node != kNone && rail < layout.rail_count(); ++rail) {
          mark(round, node, rail, {rank->node(), pb::DISTURBANCE_KIND_TENANT, rank->reason()});
        }
      }
    }
    find_roomy_links(set);
  }

  std::optional<BusyNode> sharing_with(const Probe& probe) const {
    const std::vector<FabricPart> links = busy_links_of(probe);
    return links.empty() ? std::nullopt
                         : lookup(busy_, std::pair(probe.task->round(), links.front()));
  }

  // One of its uplinks was busy, and no probe has got its full rate through that while it was.
  bool may_lack_room(const Probe& probe) const {
    return std::ranges::any_of(busy_links_of(probe), [&](const FabricPart& link) {
      return link != unknown_links() && !roomy_.contains({probe.rail, link});
    });
  }

 private:
  // By round: whether the port's probe found it busy.
  using Sightings = std::map<std::uint32_t, std::optional<BusyNode>>;

  static FabricPart unknown_links() { return uplink_part(kNone, kNone); }

  static int node_of(const Probe& probe, const pb::Rank& rank) {
    return rank.node() == probe.task->nodes(0) ? probe.a : probe.b;
  }

  static void note_sightings(const ProbeSet& set, std::map<std::pair<int, int>, Sightings>& ports) {
    for (const Probe& probe : set.probes) {
      for (const pb::Rank& rank : probe.task->rank_details()) {
        if (const auto port = ports.find({node_of(probe, rank), probe.rail}); port != ports.end()) {
          port->second[probe.task->round()] = as_busy_node(rank);
        }
      }
    }
  }

  // A port that sat a round out counts as busy in it, if it was just before or just after.
  static std::optional<BusyNode> busy_around(const Sightings& sightings, std::uint32_t round) {
    const auto next = sightings.lower_bound(round);
    if (next != sightings.end() && (next->first == round || next->second)) {
      return next->second;
    }
    return next == sightings.begin() ? std::nullopt : std::prev(next)->second;
  }

  FabricPart link_of(int group, int rail) const {
    return uplink_part(group, layout_.switches()[group].per_rail ? rail : kNone);
  }

  std::vector<FabricPart> busy_links_of(const Probe& probe) const {
    std::vector<FabricPart> links;
    if (busy_.empty()) {
      return links;
    }
    layout_.list_parts(probe.a, probe.b, probe.rail, links);
    std::erase_if(links,
                  [](const FabricPart& part) { return part.kind != FabricPartKind::uplink; });
    for (FabricPart& link : links) {
      link = link_of(link.a, link.rail);
    }
    if (probe.length == kNone) {
      links.push_back(unknown_links());
    }
    std::erase_if(links, [&](const FabricPart& link) {
      return !busy_.contains({probe.task->round(), link});
    });
    return links;
  }

  void find_roomy_links(const ProbeSet& set) {
    for (const Probe& probe : set.probes) {
      if (probe.grade != Grade::good) {
        continue;
      }
      for (const FabricPart& link : busy_links_of(probe)) {
        roomy_.insert({probe.rail, link});
      }
    }
  }

  void mark(std::uint32_t round, int node, int rail, const BusyNode& busy) {
    busy_.try_emplace({round, unknown_links()}, busy);
    for (int group = layout_.leaf(node); group != kNone; group = layout_.switches()[group].parent) {
      busy_.try_emplace({round, link_of(group, rail)}, busy);
    }
  }

  const Layout& layout_;
  absl::flat_hash_map<std::pair<std::uint32_t, FabricPart>, BusyNode> busy_;
  // With the rail on which the good probe ran.
  absl::flat_hash_set<std::pair<int, FabricPart>> roomy_;
};

bool is_settled(const Diagnosis& diagnosis, const absl::flat_hash_set<FabricPart>& tested,
                const FabricPart& part) {
  if (const Hypothesis* suspicion = diagnosis.suspicion(part)) {
    return suspicion->confirmed;
  }
  if (part.kind == FabricPartKind::port) {
    return diagnosis.is_proven(part.a, part.rail) || diagnosis.is_masked(part.a, part.rail);
  }
  // Only an exhaustive diagnosis sets out to test every pair.
  return tested.contains(part) ||
         (part.kind == FabricPartKind::path ? !diagnosis.set().rules.exhaustive
                                            : part.kind != FabricPartKind::uplink);
}

}  // namespace

void excuse_disturbed_probes(const Layout& layout, ProbeSet& set) {
  const BusyLinks busy_links(layout, set);
  // Probes that all shared their NICs with a tenant may agree, and yet all be slow.
  const bool some_had_their_nics = std::ranges::any_of(set.probes, [](const Probe& probe) {
    return probe.gb_per_s() > 0 && !shares_its_nics(*probe.task);
  });
  for (Probe& probe : set.probes) {
    const pb::Task& task = *probe.task;
    if (probe.broken) {
      probe.excused = has_disturbances(task) && merely_timed_out(task);
      probe.broken = !probe.excused;
    } else if (probe.share < probe.suspect_below) {
      probe.neighbour = has_disturbances(task) ? std::nullopt : busy_links.sharing_with(probe);
      // Where the links are unknown or have shown room, the probe stands, so that a faulty NIC can
      // be named. Only what it says of the links themselves is withheld, by the analysis.
      probe.excused = has_disturbances(task) || busy_links.may_lack_room(probe);
    } else {
      probe.excused =
          !some_had_their_nics && probe.gb_per_s() > 0 && !layout.rail(probe.rail).link_gbit_per_s;
    }
    if (probe.excused) {
      probe.grade = Grade::unclear;
    }
  }
}

std::vector<const Probe*> unsettled_probes(const Diagnosis& diagnosis) {
  std::vector<const Probe*> unsettled;
  if (!diagnosis.has_excused_probes()) {
    return unsettled;
  }
  absl::flat_hash_set<FabricPart> tested = diagnosis.tested_parts();
  for (const Probe& probe : diagnosis.probes()) {
    if (!probe.excused) {
      tested.insert(path_part(probe.a, probe.b, probe.rail));
    }
  }
  std::vector<FabricPart> parts;
  for (const Probe& probe : diagnosis.probes()) {
    if (!probe.excused) {
      continue;
    }
    diagnosis.list_parts(probe.a, probe.b, probe.rail, parts);
    if (!std::ranges::all_of(
            parts, [&](const auto& part) { return is_settled(diagnosis, tested, part); })) {
      unsettled.push_back(&probe);
    }
  }
  return unsettled;
}

std::vector<const Load*> unsettled_loads(const Diagnosis& diagnosis) {
  absl::flat_hash_set<FabricPart> settled;
  for (const Load& load : diagnosis.loads()) {
    settled.insert({uplink_part(load.a, load.rail), uplink_part(load.b, load.rail)});
  }
  for (const Hypothesis& hypothesis : diagnosis.of_loads()) {
    if (!hypothesis.confirmed) {
      settled.erase(hypothesis.part);
      for (const FabricPart& rival : hypothesis.alternatives) {
        settled.erase(rival);
      }
    }
  }
  std::vector<const Load*> unsettled;
  for (const Load& load : diagnosis.loads_set_aside()) {
    if (!settled.contains(uplink_part(load.a, load.rail)) ||
        !settled.contains(uplink_part(load.b, load.rail))) {
      unsettled.push_back(&load);
    }
  }
  return unsettled;
}

void add_repeats_of_excused(Round& round) {
  for (const Probe* probe : unsettled_probes(round.diagnosis())) {
    round.try_add(probe->a, probe->b, probe->rail);
  }
  const auto on_unplaced = [](const Load* load) { return load->a == kNone; };
  if (round.pairings().empty() &&
      std::ranges::any_of(unsettled_loads(round.diagnosis()), on_unplaced)) {
    add_load_on_unplaced(round);
  }
}

}  // namespace fabricbench
