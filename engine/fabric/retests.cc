// Chooses probes that pass through one given part, and through as little else in doubt as can be.
#include <algorithm>
#include <limits>
#include <numeric>

#include "engine/fabric/pairing.h"

namespace fabricbench {
namespace {

// Pairs that are drawn for one probe. A fixed number keeps planning linear in the cluster's size.
constexpr int kDraws = 96;
constexpr int kProbesPerComposite = 3;

// What makes a pair a poor choice, from the worst down.
constexpr int kCostOfUseless = std::numeric_limits<int>::max();
constexpr int kCostOfDeadPart = 400;
constexpr int kCostOfRival = 100;
constexpr int kCostOfDisturbedEnd = 40;
constexpr int kCostOfSuspect = 20;
constexpr int kCostOfUnprovenEnd = 8;
constexpr int kCostOfRepeat = 5;
constexpr int kCostOfUsedEnd = 2;

struct Wish {
  FabricPart part;
  // The hypothesis that the probe is to test; null for a part that is merely untested.
  const Hypothesis* hypothesis = nullptr;
  // The probe is of no use if it passes through this.
  std::optional<FabricPart> avoided;
};

class ProbeChooser {
 public:
  explicit ProbeChooser(Round& round)
      : round_(round), layout_(round.layout()), everyone_(layout_.node_count()) {
    std::iota(everyone_.begin(), everyone_.end(), 0);
  }

  bool add_probe(const Wish& wish) {
    const FabricPart& part = wish.part;
    if (part.kind == FabricPartKind::path) {
      return cost_of(part.a, part.b, wish) < kCostOfUseless &&
             round_.try_add(part.a, part.b, part.rail);
    }
    if (part.kind == FabricPartKind::port && !round_.is_free(part.a, part.rail)) {
      return false;
    }
    count_used_ends(wish);
    const std::vector<int> inside = nodes_within(part);
    std::pair<int, int> best;
    int least_cost = kCostOfDeadPart;
    for (int draw = 0; draw < kDraws && least_cost > 0; ++draw) {
      const int a = inside[round_.random_below(inside.size())];
      const int b = draw_partner(a, part, draw);
      if (const int cost = cost_of(a, b, wish); cost < least_cost) {
        best = {a, b};
        least_cost = cost;
      }
    }
    return least_cost < kCostOfDeadPart && round_.try_add(best.first, best.second, part.rail);
  }

 private:
  std::vector<int> nodes_within(const FabricPart& part) const {
    switch (part.kind) {
      case FabricPartKind::port:
        return {part.a};
      case FabricPartKind::uplink:
      case FabricPartKind::switches:
        return layout_.switches()[part.a].nodes;
      case FabricPartKind::boundary:
        return round_.diagnosis().group_of(part.a, part.rail);
      default:
        return everyone_;
    }
  }

  // From the nearest nodes that can serve, and on other draws from further up the tree.
  int draw_partner(int node, const FabricPart& part, int draw) {
    int group = layout_.leaf(node);
    if (group == kNone && draw % 3 != 2) {
      const int offset = static_cast<int>(round_.random_below(5)) - 2;
      return std::clamp(node + offset, 0, layout_.node_count() - 1);
    }
    if (part.kind == FabricPartKind::uplink || part.kind == FabricPartKind::switches) {
      group = part.kind == FabricPartKind::uplink ? layout_.switches()[part.a].parent : part.a;
    }
    for (int climb = draw % 4; climb > 1 && group != kNone; --climb) {
      group = layout_.switches()[group].parent;
    }
    const std::vector<int>& pool = group == kNone ? everyone_ : layout_.switches()[group].nodes;
    return pool[round_.random_below(pool.size())];
  }

  void count_used_ends(const Wish& wish) {
    uses_.clear();
    if (wish.hypothesis == nullptr) {
      return;
    }
    for (const int index : wish.hypothesis->support) {
      const Probe& probe = round_.diagnosis().probes()[index];
      ++uses_[probe.a];
      ++uses_[probe.b];
    }
  }

  int cost_of(int a, int b, const Wish& wish) {
    const Diagnosis& diagnosis = round_.diagnosis();
    const FabricPart& wanted = wish.part;
    if (!round_.has_room(a, b, wanted.rail)) {
      return kCostOfUseless;
    }
    diagnosis.list_parts(a, b, wanted.rail, parts_);
    if (std::ranges::count(parts_, wanted) == 0 || std::ranges::count(parts_, wish.avoided) > 0) {
      return kCostOfUseless;
    }
    int cost = round_.was_probed(a, b, wanted.rail) ? kCostOfRepeat : 0;
    for (const FabricPart& part : parts_) {
      cost += part == wanted ? 0 : cost_of_part(part, wish);
    }
    for (const int end : {a, b}) {
      if (wanted != port_part(end, wanted.rail)) {
        cost += diagnosis.is_proven(end, wanted.rail) ? 0 : kCostOfUnprovenEnd;
        cost += diagnosis.is_disturbed(end, wanted.rail) ? kCostOfDisturbedEnd : 0;
        cost += kCostOfUsedEnd * std::min(3, lookup(uses_, end).value_or(0));
      }
    }
    const int length = layout_.length(a, b);
    if (length == kNone) {
      return cost + (round_.are_neighbours(a, b) ? 0 : 1);
    }
    const int least = is_composite(wanted) && wanted.kind <= FabricPartKind::switches
                          ? layout_.switches()[wanted.a].height
                          : 0;
    return cost + length - least - (wanted.kind == FabricPartKind::uplink ? 1 : 0);
  }

  // A probe through two rival explanations cannot tell them apart.
  int cost_of_part(const FabricPart& part, const Wish& wish) const {
    const Hypothesis* tested = wish.hypothesis;
    if (tested != nullptr && part == tested->part) {
      return kCostOfRival;
    }
    if (tested != nullptr && std::ranges::count(tested->alternatives, part) > 0) {
      return kCostOfSuspect;
    }
    const Hypothesis* other = round_.diagnosis().suspicion(part);
    if (other == nullptr) {
      return 0;
    }
    return other->share == 0 && other->confirmed ? kCostOfDeadPart : kCostOfSuspect;
  }

  Round& round_;
  const Layout& layout_;
  std::vector<int> everyone_;
  absl::flat_hash_map<int, int> uses_;
  std::vector<FabricPart> parts_;
};

bool has_port_alternative(const Hypothesis& hypothesis) {
  return std::ranges::count(hypothesis.alternatives, FabricPartKind::port, &FabricPart::kind) > 0;
}

void add_probes_for(const Hypothesis& hypothesis, ProbeChooser& chooser) {
  const FabricPart& part = hypothesis.part;
  // A pair is repeated only after its rivals have had their turn, the ends first.
  const bool is_path = part.kind == FabricPartKind::path;
  if (part.kind == FabricPartKind::port && !hypothesis.confirmed) {
    chooser.add_probe({part, &hypothesis});
  }
  for (const FabricPart& rival : hypothesis.alternatives) {
    const bool must_wait = is_path && is_composite(rival) && has_port_alternative(hypothesis);
    if (!must_wait && !chooser.add_probe({rival, &hypothesis, part})) {
      chooser.add_probe({part, &hypothesis, rival});
    }
  }
  for (int more = is_composite(part) ? kProbesPerComposite : 1; more > 0 && !hypothesis.settled;
       --more) {
    chooser.add_probe({part, &hypothesis});
  }
}

void add_chosen_retests(Round& round, const std::function<bool(const Hypothesis&)>& is_chosen) {
  std::vector<const Hypothesis*> open;
  for (const Hypothesis& hypothesis : round.diagnosis().of_probes().hypotheses) {
    if ((!hypothesis.settled || !hypothesis.alternatives.empty()) && is_chosen(hypothesis)) {
      open.push_back(&hypothesis);
    }
  }
  // Whatever has one choice of ports picks first. A part that may merely be intermittent is last,
  // and gains from the repeats of its pairs as well.
  std::ranges::stable_sort(open, {}, [](const Hypothesis* hypothesis) {
    return std::tuple(hypothesis->confirmed,
                      hypothesis->intermittent && hypothesis->part.kind != FabricPartKind::path,
                      is_composite(hypothesis->part),
                      -static_cast<int>(hypothesis->support.size()));
  });
  ProbeChooser chooser(round);
  for (const Hypothesis* hypothesis : open) {
    add_probes_for(*hypothesis, chooser);
  }
}

void add_chosen_ports(Round& round, const std::function<bool(int node, int rail)>& is_chosen) {
  const Diagnosis& diagnosis = round.diagnosis();
  ProbeChooser chooser(round);
  for (const int rail : round.rails()) {
    for (int node = 0; node < round.layout().node_count(); ++node) {
      if (is_chosen(node, rail) && !diagnosis.is_proven(node, rail) &&
          !diagnosis.is_masked(node, rail) &&
          diagnosis.suspicion(port_part(node, rail)) == nullptr &&
          round.layout().node_count() > 2) {
        chooser.add_probe({port_part(node, rail)});
      }
    }
  }
}

bool concerns_shared_part(const Hypothesis& hypothesis) {
  const bool in_doubt = !hypothesis.confirmed || !hypothesis.alternatives.empty();
  return in_doubt && !hypothesis.intermittent &&
         (is_composite(hypothesis.part) ||
          std::ranges::any_of(hypothesis.alternatives, is_composite));
}

}  // namespace

void add_retests(Round& round) {
  add_chosen_retests(round, [](const Hypothesis&) { return true; });
}

void add_retests_of_shared_parts(Round& round, bool common_to_rails) {
  const auto is_common = [&](const FabricPart& part) {
    return round.layout().is_common_to_rails(part);
  };
  add_chosen_retests(round, [&](const Hypothesis& hypothesis) {
    const bool waits =
        !common_to_rails && hypothesis.share > 0 &&
        (is_common(hypothesis.part) || std::ranges::any_of(hypothesis.alternatives, is_common));
    return !waits && concerns_shared_part(hypothesis);
  });
}

void add_closing_retests(Round& round) {
  add_chosen_retests(round, [&](const Hypothesis& hypothesis) {
    const FabricPart& part = hypothesis.part;
    if (hypothesis.confirmed || hypothesis.intermittent) {
      return !hypothesis.intermittent && concerns_shared_part(hypothesis);
    }
    return part.kind == FabricPartKind::port ||
           (part.kind == FabricPartKind::path &&
            (round.layout().length(part.a, part.b) == 0 ||
             (hypothesis.share == 0 && hypothesis.support.size() > 1)));
  });
}

void add_missing_quiet_ports(Round& round) {
  add_chosen_ports(round,
                   [&](int node, int rail) { return !round.diagnosis().is_disturbed(node, rail); });
}

void add_missing_ports(Round& round) {
  add_missing_quiet_ports(round);
  add_chosen_ports(round,
                   [&](int node, int rail) { return round.diagnosis().is_disturbed(node, rail); });
}

void add_missing_crossings(Round& round, int lowest_height) {
  const Diagnosis& diagnosis = round.diagnosis();
  const Layout& layout = round.layout();
  const absl::flat_hash_set<FabricPart> tested = diagnosis.tested_parts();
  std::vector<FabricPart> uplinks;
  for (const SwitchGroup& parent : layout.switches()) {
    for (size_t i = 0; parent.height >= lowest_height && i < parent.children.size(); ++i) {
      for (const int rail : round.rails()) {
        uplinks.push_back(uplink_part(parent.children[i], rail));
      }
    }
  }
  std::ranges::stable_sort(uplinks, {},
                           [&](const FabricPart& uplink) { return round.recency(uplink); });
  ProbeChooser chooser(round);
  for (const FabricPart& uplink : uplinks) {
    if (!tested.contains(uplink) && !round.is_crossed(uplink.a, uplink.rail)) {
      chooser.add_probe({uplink});
    }
  }
}

}  // namespace fabricbench
