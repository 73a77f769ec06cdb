#include "engine/fabric/load_pairing.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <tuple>

namespace fabricbench {
namespace {

// What the loads so far have shown of one switch's uplinks.
struct LoadRecord {
  // The siblings that it has been loaded against, and the most nodes that one of them had.
  std::set<int> partners;
  size_t largest_partner = 0;
  bool saturated = false;
};

// Throughout, `load_rail` is kNone for a load on all rails at once.
class LoadChooser {
 public:
  explicit LoadChooser(Round& round) : round_(round), map_(round.map()) {
    for (const Load& load : round.diagnosis().loads()) {
      if (!load.is_between_switches()) {
        continue;
      }
      for (const auto& [own, other] : {std::pair(load.a, load.b), {load.b, load.a}}) {
        LoadRecord& record = records_[uplink_part(own, load.rail)];
        record.partners.insert(other);
        record.largest_partner = std::max(record.largest_partner, size_of(other));
        record.saturated |= load.is_saturated();
      }
    }
    for (const Hypothesis& hypothesis : round.diagnosis().load_hypotheses()) {
      doubted_.insert(hypothesis.part);
      doubted_.insert(hypothesis.alternatives.begin(), hypothesis.alternatives.end());
    }
  }

  // Each rail if the children of `parent` have uplinks for each, and otherwise only kNone.
  std::vector<int> load_rails_beneath(const SwitchGroup& parent) const {
    const bool per_rail = std::ranges::all_of(
        parent.children, [&](int child) { return map_.switches()[child].per_rail; });
    return per_rail ? round_.rails() : std::vector{kNone};
  }

  size_t count_partners(const FabricPart& uplink) const {
    const auto record = records_.find(uplink);
    return record == records_.end() ? 0 : record->second.partners.size();
  }

  // It has had no load, or only one that could have missed a fault. A suspect needs none, since it
  // gets retests.
  bool needs_load(int group, int load_rail) const {
    const FabricPart uplink = uplink_part(group, load_rail);
    const size_t partners = count_partners(uplink);
    if (partners == 0) {
      return true;
    }
    if (partners > 1 || doubted_.contains(uplink)) {
      return false;
    }
    const LoadRecord& record = records_.at(uplink);
    const std::vector<int>& family = map_.switches()[map_.switches()[group].parent].children;
    // Three switches have had two loads, and no other rail to compare with. If the faulty switch
    // was in both, they agree, so the third pair is needed.
    if (record.saturated) {
      return family.size() == 3 && load_rail == kNone;
    }
    // A smaller partner did not ask for all that it can carry, and a larger one is to be had.
    return record.largest_partner < size_of(group) &&
           std::ranges::any_of(
               family,
               [&](int other) {
                 return other != group && size_of(other) > record.largest_partner;
               });
  }

  // Loads the switch against its most suitable sibling that is free.
  void add_load_on(int group, int load_rail) {
    if (!is_free(group, load_rail)) {
      return;
    }
    std::vector<int> siblings = map_.switches()[map_.switches()[group].parent].children;
    std::erase_if(siblings,
                  [&](int other) { return other == group || !is_free(other, load_rail); });
    // The first of equally suitable siblings wins, so the list starts at a random one.
    const auto start = static_cast<std::ptrdiff_t>(round_.random_below(siblings.size() + 1));
    std::ranges::rotate(siblings, siblings.begin() + start);
    const LoadRecord own = lookup(records_, uplink_part(group, load_rail)).value_or(LoadRecord{});
    // From the worst drawback to the least.
    const auto drawbacks = [&](int other) {
      const bool is_suspect = doubted_.contains(uplink_part(other, load_rail));
      const bool met_before = own.partners.contains(other);
      const size_t nodes_too_few = size_of(group) - std::min(size_of(other), size_of(group));
      const bool gains_nothing = !needs_load(other, load_rail);
      return std::tuple(is_suspect, met_before, nodes_too_few, gains_nothing);
    };
    if (const auto best = std::ranges::min_element(siblings, {}, drawbacks);
        best != siblings.end()) {
      add_load(group, *best, load_rail);
    }
  }

  void add_load(int a, int b, int load_rail) {
    if (is_free(a, load_rail) && is_free(b, load_rail)) {
      add_flows_beneath(a, b, load_rail);
    }
  }

  void add_flows(std::vector<int> senders, std::vector<int> receivers, int load_rail) {
    shuffle_by_seed(senders, round_.random_below(SIZE_MAX));
    shuffle_by_seed(receivers, round_.random_below(SIZE_MAX));
    for (const int rail : rails_of(load_rail)) {
      const std::vector<int> from = fit_for_load(senders, rail);
      const std::vector<int> to = fit_for_load(receivers, rail);
      for (size_t i = 0; i < std::min(from.size(), to.size()); ++i) {
        if (!is_spoilt(from[i], to[i], rail)) {
          round_.add_under_load(from[i], to[i], rail);
        }
      }
    }
  }

 private:
  // Pairs whole leaves first, and then whichever nodes are left. Flows that share all of their
  // links have a sum that does not depend on how fairly they share.
  void add_flows_beneath(int a, int b, int load_rail) {
    const SwitchGroup& from = map_.switches()[a];
    const SwitchGroup& to = map_.switches()[b];
    for (size_t i = 0; i < std::min(from.children.size(), to.children.size()); ++i) {
      add_flows_beneath(from.children[i], to.children[i], load_rail);
    }
    add_flows(from.nodes, to.nodes, load_rail);
  }

  size_t size_of(int group) const { return map_.switches()[group].nodes.size(); }

  std::vector<int> rails_of(int load_rail) const {
    return load_rail == kNone ? round_.rails() : std::vector{load_rail};
  }

  // No flow of a load may pass through it.
  bool spoils(const FabricPart& part) const {
    const Hypothesis* hypothesis = round_.diagnosis().suspicion(part);
    if (hypothesis == nullptr) {
      return false;
    }
    // A flow through a dead part would hold the whole round up.
    if (hypothesis->is_dead()) {
      return true;
    }
    // A shared part in doubt is retested first. But an uplink that the rails have in common may
    // have slowed their probes for lack of capacity, which is just what a load shows.
    return is_shared_part(part) && !hypothesis->confirmed && !map_.is_common_to_rails(part);
  }

  bool is_spoilt(int a, int b, int rail) {
    round_.diagnosis().list_parts(a, b, rail, parts_);
    return std::ranges::any_of(parts_, [&](const FabricPart& part) { return spoils(part); });
  }

  std::vector<int> fit_for_load(std::vector<int> nodes, int rail) const {
    std::erase_if(nodes, [&](int node) {
      return !round_.is_free(node, rail) || spoils(port_part(node, rail)) ||
             spoils(switch_part(map_.leaf(node), rail)) ||
             spoils(uplink_part(map_.leaf(node), rail));
    });
    return nodes;
  }

  // Nothing in this round crosses its uplinks or those beneath, and on some rail it is sound.
  bool is_free(int group, int load_rail) const {
    const std::vector<int> rails = rails_of(load_rail);
    const auto is_sound = [&](int rail) {
      return !spoils(uplink_part(group, rail)) && !spoils(switch_part(group, rail));
    };
    return std::ranges::any_of(rails, is_sound) && std::ranges::none_of(rails, [&](int rail) {
             return is_crossed_at_or_beneath(group, rail);
           });
  }

  bool is_crossed_at_or_beneath(int group, int rail) const {
    return round_.is_crossed(group, rail) ||
           std::ranges::any_of(map_.switches()[group].children,
                               [&](int child) { return is_crossed_at_or_beneath(child, rail); });
  }

  Round& round_;
  const FabricMap& map_;
  absl::flat_hash_map<FabricPart, LoadRecord> records_;
  // The parts that a hypothesis about loads names, or offers as alternatives.
  absl::flat_hash_set<FabricPart> doubted_;
  std::vector<FabricPart> parts_;
};

void add_loads_for(const Hypothesis& hypothesis, const FabricMap& map, LoadChooser& chooser) {
  std::vector<FabricPart> parts = {hypothesis.part};
  parts.insert(parts.end(), hypothesis.alternatives.begin(), hypothesis.alternatives.end());
  // A new partner tells more than a repeat, so the least tested part goes first and a path last.
  std::ranges::stable_sort(parts, {}, [&](const FabricPart& part) {
    return std::pair(part.kind == FabricPartKind::path, chooser.count_partners(part));
  });
  // The parent switch costs a load on each of its children. That waits while a single slow pair of
  // switches may still be down to one of their uplinks.
  const bool parent_waits =
      count_of_kind(parts, FabricPartKind::uplink) > 0 && hypothesis.pairs == 1;
  for (const FabricPart& part : parts) {
    if (part.kind == FabricPartKind::uplink) {
      chooser.add_load_on(part.a, part.rail);
    } else if (part.kind == FabricPartKind::path) {
      chooser.add_load(part.a, part.b, part.rail);
    } else if (!parent_waits) {
      for (const int child : map.switches()[part.a].children) {
        chooser.add_load_on(child, part.rail);
      }
    }
  }
}

// Every switch's uplinks, once for each rail on which they are loaded.
std::vector<FabricPart> uplinks_to_load(const FabricMap& map, const LoadChooser& chooser,
                                        TreeOrder order) {
  std::vector<int> parents(map.switches().size());
  std::iota(parents.begin(), parents.end(), 0);
  if (order == TreeOrder::top_first) {
    std::ranges::reverse(parents);
  }
  std::vector<FabricPart> uplinks;
  for (const int index : parents) {
    const SwitchGroup& parent = map.switches()[index];
    for (const int load_rail : chooser.load_rails_beneath(parent)) {
      for (const int child : parent.children) {
        uplinks.push_back(uplink_part(child, load_rail));
      }
    }
  }
  return uplinks;
}

}  // namespace

void add_load_retests(Round& round) {
  std::vector<Hypothesis> open = round.diagnosis().load_hypotheses();
  std::erase_if(open, [](const Hypothesis& hypothesis) { return hypothesis.settled; });
  // Those that are still in doubt go first, and of those the slowest.
  std::ranges::stable_sort(open, {}, [](const Hypothesis& hypothesis) {
    return std::pair(hypothesis.confirmed && hypothesis.pairs > 1, hypothesis.share);
  });
  LoadChooser chooser(round);
  for (const Hypothesis& hypothesis : open) {
    add_loads_for(hypothesis, round.map(), chooser);
  }
}

void add_first_loads(Round& round, TreeOrder order) {
  LoadChooser chooser(round);
  for (const FabricPart& uplink : uplinks_to_load(round.map(), chooser, order)) {
    if (chooser.count_partners(uplink) == 0) {
      chooser.add_load_on(uplink.a, uplink.rail);
    }
  }
}

void add_missing_loads(Round& round) {
  LoadChooser chooser(round);
  for (const FabricPart& uplink : uplinks_to_load(round.map(), chooser, TreeOrder::top_first)) {
    if (chooser.needs_load(uplink.a, uplink.rail)) {
      chooser.add_load_on(uplink.a, uplink.rail);
    }
  }
}

void add_load_on_unplaced(Round& round) {
  const std::vector<int>& unplaced = round.map().unplaced();
  const std::ptrdiff_t half = std::ssize(unplaced) / 2;
  // A single flow would be no load.
  if (half >= 2) {
    const auto middle = unplaced.begin() + half;
    LoadChooser(round).add_flows({unplaced.begin(), middle}, {middle, unplaced.end()}, kNone);
  }
}

}  // namespace fabricbench
