// Chooses which switches load each other's uplinks.
#include <algorithm>
#include <set>

#include "engine/fabric/pairing.h"

namespace fabricbench {
namespace {

class LoadChooser {
 public:
  explicit LoadChooser(Round& round) : round_(round), layout_(round.layout()) {
    for (const Load& load : round.diagnosis().loads()) {
      if (load.a == kNone) {
        continue;
      }
      for (const auto& [own, other] : {std::pair(load.a, load.b), {load.b, load.a}}) {
        History& history = histories_[uplink_part(own, load.rail)];
        history.partners.insert(other);

        history.saturated |= load.is_saturated();
        history.most_nodes = std::max(history.most_nodes, size_of(other));
      }
    }
    for (const Hypothesis& hypothesis : round.diagnosis().of_loads()) {
      doubted_.insert(hypothesis.part);
      doubted_.insert(hypothesis.alternatives.begin(), hypothesis.alternatives.end());
    }
  }

  // The rails on which the children of `parent` are loaded apart.
  std::vector<int> rails_beneath(const SwitchGroup& parent) const {
    const bool per_rail = std::ranges::all_of(
        parent.children, [&](int child) { return layout_.switches()[child].per_rail; });
    return per_rail ? round_.rails() : std::vector{kNone};
  }

  size_t count_partners(const FabricPart& uplink) const {
    const auto history = histories_.find(uplink);
    return history == histories_.end() ? 0 : history->second.partners.size();
  }

  bool needs_load(int group, int rail) const {
    const auto history = histories_.find(uplink_part(group, rail));
    if (history == histories_.end()) {
      return true;
    }
    const History& past = history->second;
    const std::vector<int>& siblings =
        layout_.switches()[layout_.switches()[group].parent].children;
    if (past.partners.size() > 1 || doubted_.contains(uplink_part(group, rail))) {
      return false;
    }
    // Of three switches with full uplinks, two loads may both include the one that is faulty.
    if (past.saturated) {
      return siblings.size() == 3 && rail == kNone;
    }
    // A smaller partner did not ask for all that it can carry.
    return past.most_nodes < size_of(group) &&
           std::ranges::any_of(
               siblings,
               [&](int other) { return other != group && size_of(other) > past.most_nodes; });
  }

  // Loads the switch against its most suitable sibling that is free.
  void add_load_on(int group, int rail) {
    if (!is_free(group, rail)) {
      return;
    }
    std::vector<int> siblings = layout_.switches()[layout_.switches()[group].parent].children;
    std::erase_if(siblings, [&](int other) { return other == group || !is_free(other, rail); });
    std::ranges::rotate(siblings, siblings.begin() + static_cast<std::ptrdiff_t>(
                                                         round_.random_below(siblings.size() + 1)));
    const History own = lookup(histories_, uplink_part(group, rail)).value_or(History{});
    const auto best = std::ranges::min_element(siblings, {}, [&](int other) {
      const size_t missing_nodes = size_of(group) - std::min(size_of(other), size_of(group));
      return std::tuple(doubted_.contains(uplink_part(other, rail)), own.partners.contains(other),
                        missing_nodes, !needs_load(other, rail));
    });
    if (best != siblings.end()) {
      add_load(group, *best, rail);
    }
  }

  void add_load(int a, int b, int rail) {
    if (is_free(a, rail) && is_free(b, rail)) {
      add_flows_beneath(a, b, rail);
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
  struct History {
    std::set<int> partners;

    size_t most_nodes = 0;
    bool saturated = false;
  };

  // Leaf to leaf as far as can be. Flows that share all of their links have a sum that does not
  // depend on how fairly they share.
  void add_flows_beneath(int a, int b, int rail) {
    const SwitchGroup& from = layout_.switches()[a];
    const SwitchGroup& to = layout_.switches()[b];
    for (size_t i = 0; i < std::min(from.children.size(), to.children.size()); ++i) {
      add_flows_beneath(from.children[i], to.children[i], rail);
    }
    add_flows(from.nodes, to.nodes, rail);
  }

  size_t size_of(int group) const { return layout_.switches()[group].nodes.size(); }

  std::vector<int> rails_of(int load_rail) const {
    return load_rail == kNone ? round_.rails() : std::vector{load_rail};
  }

  // A dead part would hold the round up, and a switch, uplink or rail in doubt is retested first.
  // But an uplink that the rails have in common may have slowed their probes for lack of capacity.
  bool spoils(const FabricPart& part) const {
    const Hypothesis* hypothesis = round_.diagnosis().suspicion(part);
    return hypothesis != nullptr &&
           (hypothesis->share == 0 ||
            (is_composite(part) && !hypothesis->confirmed && !layout_.is_common_to_rails(part)));
  }

  bool is_spoilt(int a, int b, int rail) {
    round_.diagnosis().list_parts(a, b, rail, parts_);
    return std::ranges::any_of(parts_, [&](const FabricPart& part) { return spoils(part); });
  }

  std::vector<int> fit_for_load(std::vector<int> nodes, int rail) const {
    std::erase_if(nodes, [&](int node) {
      return !round_.is_free(node, rail) || spoils(port_part(node, rail)) ||
             spoils({FabricPartKind::switches, layout_.leaf(node), 0, rail}) ||
             spoils(uplink_part(layout_.leaf(node), rail));
    });
    return nodes;
  }

  // Nothing in this round crosses its uplinks or those beneath, and on some rail it is sound.
  bool is_free(int group, int load_rail) const {
    const std::vector<int> rails = rails_of(load_rail);
    const auto is_sound = [&](int rail) {
      return !spoils(uplink_part(group, rail)) &&
             !spoils({FabricPartKind::switches, group, 0, rail});
    };
    return std::ranges::any_of(rails, is_sound) &&
           std::ranges::none_of(rails, [&](int rail) { return is_busy(group, rail); });
  }

  bool is_busy(int group, int rail) const {
    return round_.is_crossed(group, rail) ||
           std::ranges::any_of(layout_.switches()[group].children,
                               [&](int child) { return is_busy(child, rail); });
  }

  Round& round_;
  const Layout& layout_;
  absl::flat_hash_map<FabricPart, History> histories_;
  absl::flat_hash_set<FabricPart> doubted_;
  std::vector<FabricPart> parts_;
};

}  // namespace

void add_load_retests(Round& round) {
  LoadChooser chooser(round);
  std::vector<Hypothesis> open = round.diagnosis().of_loads();
  std::erase_if(open, [](const Hypothesis& hypothesis) { return hypothesis.settled; });
  std::ranges::stable_sort(open, {}, [](const Hypothesis& hypothesis) {
    return std::pair(hypothesis.confirmed && hypothesis.pairs > 1, hypothesis.share);
  });
  for (const Hypothesis& hypothesis : open) {
    std::vector<FabricPart> parts = {hypothesis.part};
    parts.insert(parts.end(), hypothesis.alternatives.begin(), hypothesis.alternatives.end());
    std::ranges::stable_sort(parts, {}, [&](const FabricPart& part) {
      return std::pair(part.kind == FabricPartKind::path, chooser.count_partners(part));
    });
    const bool has_uplink =
        std::ranges::count(parts, FabricPartKind::uplink, &FabricPart::kind) > 0;
    for (const FabricPart& part : parts) {
      if (part.kind == FabricPartKind::uplink) {
        chooser.add_load_on(part.a, part.rail);
      } else if (part.kind == FabricPartKind::path) {
        chooser.add_load(part.a, part.b, part.rail);
      } else if (!has_uplink || hypothesis.pairs > 1) {
        for (const int child : round.layout().switches()[part.a].children) {
          chooser.add_load_on(child, part.rail);
        }
      }
    }
  }
}

void add_missing_loads(Round& round, bool leaves_first, bool first_loads_only) {
  const Layout& layout = round.layout();
  LoadChooser chooser(round);
  const size_t count = layout.switches().size();
  for (size_t i = 0; i < count; ++i) {
    const SwitchGroup& parent = layout.switches()[leaves_first ? i : count - 1 - i];
    for (const int rail : chooser.rails_beneath(parent)) {
      for (const int child : parent.children) {
        if (first_loads_only ? chooser.count_partners(uplink_part(child, rail)) == 0
                             : chooser.needs_load(child, rail)) {
          chooser.add_load_on(child, rail);
        }
      }
    }
  }
}

// Without a topology, the far halves of the name order are the likeliest to be switches apart.
void add_load_on_unplaced(Round& round) {
  const std::vector<int>& unplaced = round.layout().unplaced();
  const auto middle = unplaced.begin() + static_cast<std::ptrdiff_t>(unplaced.size() / 2);
  if (unplaced.size() >= 4) {
    LoadChooser(round).add_flows({unplaced.begin(), middle}, {middle, unplaced.end()}, kNone);
  }
}

}  // namespace fabricbench
