// Chooses which switches load each other's uplinks.
#include <algorithm>
#include <set>

#include "controller/fabric/pairing.h"

namespace fabricbench {
namespace {

class LoadChooser {
 public:
  explicit LoadChooser(Round& round) : round_(round), layout_(round.layout()) {
    for (const Load& load : round.diagnosis().loads()) {
      for (const auto& [own, other] : {std::pair(load.a, load.b), {load.b, load.a}}) {
        History& history = histories_[uplink_part(own, load.rail)];
        history.partners.insert(other);

        history.saturated |= load.is_saturated();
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

  bool needs_load(int group, int rail) const {
    const auto history = histories_.find(uplink_part(group, rail));
    if (history == histories_.end()) {
      return true;
    }
    // Of three switches with full uplinks, two loads may both include the one that is faulty.
    const size_t siblings = layout_.switches()[layout_.switches()[group].parent].children.size();
    return siblings == 3 && rail == kNone && history->second.saturated &&
           history->second.partners.size() < 2;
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
      const size_t size = layout_.switches()[other].nodes.size();
      const size_t own_size = layout_.switches()[group].nodes.size();
      return std::tuple(doubted_.contains(uplink_part(other, rail)), !needs_load(other, rail),
                        size < own_size, own.partners.contains(other), size != own_size);
    });
    if (best != siblings.end()) {
      add_load(group, *best, rail);
    }
  }

  void add_load(int a, int b, int rail) {
    if (is_free(a, rail) && is_free(b, rail)) {
      add_flows(layout_.switches()[a].nodes, layout_.switches()[b].nodes, rail);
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

    bool saturated = false;
  };

  std::vector<int> rails_of(int load_rail) const {
    return load_rail == kNone ? round_.rails() : std::vector{load_rail};
  }

  // A dead part would hold the round up, and a slow switch, uplink or rail is better retested.
  bool spoils(const FabricPart& part) const {
    const Hypothesis* hypothesis = round_.diagnosis().suspicion(part);
    return hypothesis != nullptr && (hypothesis->share == 0 || is_composite(part));
  }

  bool is_spoilt(int a, int b, int rail) {
    round_.diagnosis().list_parts(a, b, rail, parts_);
    return std::ranges::any_of(parts_, [&](const FabricPart& part) { return spoils(part); });
  }

  std::vector<int> fit_for_load(std::vector<int> nodes, int rail) const {
    std::erase_if(nodes, [&](int node) {
      return !round_.is_free(node, rail) || spoils(port_part(node, rail));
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
  for (const Hypothesis& hypothesis : round.diagnosis().of_loads()) {
    if (hypothesis.settled) {
      continue;
    }
    std::vector<FabricPart> parts = {hypothesis.part};
    parts.insert(parts.end(), hypothesis.alternatives.begin(), hypothesis.alternatives.end());
    std::ranges::stable_partition(
        parts, [](const FabricPart& part) { return part.kind != FabricPartKind::path; });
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

void add_missing_loads(Round& round, bool leaves_first) {
  const Layout& layout = round.layout();
  LoadChooser chooser(round);
  const size_t count = layout.switches().size();
  for (size_t i = 0; i < count; ++i) {
    const SwitchGroup& parent = layout.switches()[leaves_first ? i : count - 1 - i];
    for (const int rail : chooser.rails_beneath(parent)) {
      for (const int child : parent.children) {
        if (chooser.needs_load(child, rail)) {
          chooser.add_load_on(child, rail);
        }
      }
    }
  }
  // Without a topology, the far halves of the name order are the likeliest to be switches apart.
  const std::vector<int>& unplaced = layout.unplaced();
  const auto middle = unplaced.begin() + static_cast<std::ptrdiff_t>(unplaced.size() / 2);
  if (leaves_first && unplaced.size() >= 4) {
    chooser.add_flows({unplaced.begin(), middle}, {middle, unplaced.end()}, kNone);
  }
}

}  // namespace fabricbench
