#include "engine/fabric/retests.h"

#include <algorithm>
#include <functional>
#include <tuple>

#include "domain/blame_tuning.h"
#include "engine/fabric/probe_chooser.h"

namespace fabricbench {
namespace {

// For each alternative, a probe through it and not the part; failing that, the other way round.
void add_probes_that_tell_apart(const Hypothesis& hypothesis, ProbeChooser& chooser) {
  const FabricPart& part = hypothesis.part;
  // For one slow pair, its two ends are tried before any switch or uplink between them.
  const bool shared_parts_wait =
      part.kind == FabricPartKind::path && hypothesis.has_alternative(FabricPartKind::port);
  for (const FabricPart& alternative : hypothesis.alternatives) {
    if (shared_parts_wait && is_shared_part(alternative)) {
      continue;
    }
    if (!chooser.add_probe({.through = alternative, .hypothesis = &hypothesis, .avoiding = part})) {
      chooser.add_probe({.through = part, .hypothesis = &hypothesis, .avoiding = alternative});
    }
  }
}

// Repeating a slow pair cannot tell its path from a NIC that is slow at times. So its ends get
// other partners first, and for good once the pair itself has been fast.
bool waits_for_other_partners(const Round& round, const Hypothesis& hypothesis) {
  return hypothesis.part.kind == FabricPartKind::path && !hypothesis.is_dead() &&
         round.map().node_count() > 2 && !round.diagnosis().rules().exhaustive &&
         (round.number() <= tuning::kRoundsForEachNic || hypothesis.intermittent);
}

void add_probes_for(const Round& round, const Hypothesis& hypothesis, ProbeChooser& chooser) {
  const ProbeGoal again{.through = hypothesis.part, .hypothesis = &hypothesis};
  if (hypothesis.part.kind == FabricPartKind::path && hypothesis.is_promising) {
    bool has_other_partners = false;
    for (const int node : {hypothesis.part.a, hypothesis.part.b}) {
      has_other_partners |= chooser.add_probe(
          {.through = port_part(node, hypothesis.part.rail), .avoiding = hypothesis.part});
    }
    if (!has_other_partners) {
      chooser.add_probe(again);
    }
    return;
  }
  // A port can have only one probe in a round, so it gets that before an alternative's takes it.
  if (hypothesis.part.kind == FabricPartKind::port && !hypothesis.confirmed) {
    chooser.add_probe(again);
  }
  add_probes_that_tell_apart(hypothesis, chooser);
  if (hypothesis.settled || waits_for_other_partners(round, hypothesis)) {
    return;
  }
  const int probes = is_shared_part(hypothesis.part) ? tuning::kPairsToSettle : 1;
  for (int probe = 0; probe < probes; ++probe) {
    chooser.add_probe(again);
  }
}

// The lowest goes first, and so has the widest choice of ports.
auto retest_priority(const Hypothesis* hypothesis) {
  // A part that may merely be intermittent gains from the repeats of its pairs as well.
  const bool gains_from_repeats = hypothesis->intermittent && !hypothesis->is_promising &&
                                  hypothesis->part.kind != FabricPartKind::path;
  // A shared part can be tested from many ports, and a port or path only from its own.
  const bool has_a_choice = is_shared_part(hypothesis->part);
  return std::tuple(!hypothesis->is_promising, hypothesis->confirmed, gains_from_repeats,
                    has_a_choice, -std::ssize(hypothesis->support));
}

void add_chosen_retests(Round& round, const std::function<bool(const Hypothesis&)>& is_chosen) {
  std::vector<const Hypothesis*> open;
  for (const Hypothesis& hypothesis : round.diagnosis().explanation().hypotheses) {
    if ((!hypothesis.settled || !hypothesis.alternatives.empty()) && is_chosen(hypothesis)) {
      open.push_back(&hypothesis);
    }
  }
  std::ranges::stable_sort(open, {}, retest_priority);
  ProbeChooser chooser(round);
  for (const Hypothesis* hypothesis : open) {
    add_probes_for(round, *hypothesis, chooser);
  }
}

// Its part, or one of the alternatives, is of that sort.
template <typename Predicate>
bool may_be_in(const Hypothesis& hypothesis, Predicate is_of_sort) {
  return is_of_sort(hypothesis.part) || std::ranges::any_of(hypothesis.alternatives, is_of_sort);
}

bool leaves_a_shared_part_in_doubt(const Hypothesis& hypothesis) {
  const bool in_doubt = !hypothesis.confirmed || !hypothesis.alternatives.empty();
  return in_doubt && !hypothesis.intermittent && may_be_in(hypothesis, is_shared_part);
}

bool is_urgent(const FabricMap& map, const Hypothesis& hypothesis) {
  if (hypothesis.intermittent) {
    return hypothesis.is_promising;
  }
  if (hypothesis.confirmed) {
    return leaves_a_shared_part_in_doubt(hypothesis);
  }
  const FabricPart& part = hypothesis.part;
  if (part.kind == FabricPartKind::path) {
    const bool within_a_leaf = map.length(part.a, part.b) == 0;
    return within_a_leaf || (hypothesis.is_dead() && hypothesis.support.size() > 1);
  }
  return part.kind == FabricPartKind::port;
}

}  // namespace

void add_retests(Round& round) {
  add_chosen_retests(round, [](const Hypothesis&) { return true; });
}

void add_watched_ports(Round& round) {
  const Diagnosis& diagnosis = round.diagnosis();
  // With two nodes there is no other partner to try.
  if (round.map().node_count() <= 2) {
    return;
  }
  ProbeChooser chooser(round);
  for (size_t index = 0; index < diagnosis.probes().size(); ++index) {
    const Probe& probe = diagnosis.probes()[index];
    const Hypothesis* cause = diagnosis.explanation().cause_of(index);
    if (!probe.is_slow() || (cause != nullptr && cause->part.kind != FabricPartKind::path)) {
      continue;
    }
    for (const int node : {probe.a, probe.b}) {
      if (round.is_free(node, probe.rail)) {
        chooser.add_probe({.through = port_part(node, probe.rail), .avoiding = probe.pair()});
      }
    }
  }
}

void add_retests_of_promising_ports(Round& round) {
  add_chosen_retests(round, &Hypothesis::is_promising);
}

void add_retests_of_shared_parts(Round& round) {
  add_chosen_retests(round, leaves_a_shared_part_in_doubt);
}

void add_retests_before_leaf_loads(Round& round) {
  const auto is_common = [&](const FabricPart& part) {
    return round.map().is_common_to_rails(part);
  };
  add_chosen_retests(round, [&](const Hypothesis& hypothesis) {
    const bool is_left_to_the_load = !hypothesis.is_dead() && may_be_in(hypothesis, is_common);
    return leaves_a_shared_part_in_doubt(hypothesis) && !is_left_to_the_load;
  });
}

void add_urgent_retests(Round& round) {
  add_chosen_retests(
      round, [&](const Hypothesis& hypothesis) { return is_urgent(round.map(), hypothesis); });
}

}  // namespace fabricbench
