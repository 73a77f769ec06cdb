#include "engine/fabric/pairing.h"

#include <algorithm>

namespace fabricbench {
namespace {

constexpr std::uint32_t kLeafLoadRound = 3;
constexpr std::uint32_t kUpperLoadRound = 4;

// Pairs each free node with the next one that it has not met. Two rounds of this make a chain, in
// which a slow node shows twice and each of its neighbours once.
void pair_along(Round& round, const std::vector<int>& order, int rail) {
  int waiting = kNone;
  for (const int node : order) {
    if (round.is_free(node, rail)) {
      const bool paired = waiting != kNone && !round.was_probed(waiting, node, rail) &&
                          round.try_add(waiting, node, rail);
      waiting = paired ? kNone : node;
    }
  }
  // The way back closes the ring.
  if (waiting != kNone && !round.was_probed(waiting, order.front(), rail)) {
    round.try_add(waiting, order.front(), rail);
  }
}

void add_screening(Round& round, std::uint32_t seed) {
  const Layout& layout = round.layout();
  for (size_t leaf = 0; leaf < layout.switches().size() && layout.switches()[leaf].height == 0;
       ++leaf) {
    std::vector<int> order = layout.switches()[leaf].nodes;
    shuffle_by_seed(order, (std::uint64_t{seed} << 32U) + leaf);
    for (const int rail : round.rails()) {
      pair_along(round, order, rail);
    }
  }
  for (const int rail : round.rails()) {
    pair_along(round, layout.unplaced(), rail);
  }
}

// The circle method: the last seat stays, and the others turn. Every node has a seat, so that one
// which drops out does not move the rest.
void add_round_robin(Round& round, int seats, int turn) {
  const Layout& layout = round.layout();
  for (int offset = 0; offset < seats / 2; ++offset) {
    const int first = (turn + offset) % (seats - 1);
    const int second = offset == 0 ? seats - 1 : (turn - offset + seats - 1) % (seats - 1);
    const auto [a, b] = std::minmax(first, second);
    for (const int rail : round.rails()) {
      if (b >= layout.node_count() || !round.is_free(a, rail) || !round.is_free(b, rail)) {
        continue;
      }
      const int length = layout.length(a, b);
      const bool alone = length == 0 || (length == kNone && b - a == 1);
      if (!alone || !round.try_add(a, b, rail)) {
        round.add_under_load(a, b, rail);
      }
    }
  }
}

// What comes first gets its choice of ports. A load needs all nodes of two switches, so the two
// rounds of loads put up only with retests that the loads depend on.
void add_loads_and_retests(Round& round, std::uint32_t number) {
  // Loads beside a tenant are repeated in every round, and must not keep a real fault from being
  // named. One good crossing shows that an uplink has room for the retests.
  if (round.diagnosis().has_excused_probes()) {
    add_missing_crossings(round, 1);
    add_closing_retests(round);
    add_missing_quiet_ports(round);
  }
  number <= kUpperLoadRound ? add_retests_of_shared_parts(round, number == kUpperLoadRound)
                            : add_closing_retests(round);
  if (number <= kLeafLoadRound) {
    add_load_on_unplaced(round);
  }
  // A first load in the last round could not be confirmed.
  if (number < kMaxDiagnosisRounds) {
    add_missing_loads(round, number <= kLeafLoadRound || number > kUpperLoadRound + 1, true);
  }

  add_load_retests(round);
  if (number == kUpperLoadRound + 1) {
    add_missing_loads(round, false, false);
  }
  add_retests(round);
  add_missing_ports(round);
  add_missing_crossings(round, 1);
  add_missing_loads(round, false, false);
}

// If nothing has worked anywhere, the cause is not in the fabric.
bool is_hopeless(const Diagnosis& diagnosis) {
  return std::ranges::all_of(diagnosis.probes(), &Probe::broken);
}

}  // namespace

std::vector<Pairing> next_pairings(const Diagnosis& diagnosis, const RoundSetting& setting) {
  Round round(diagnosis, setting);
  if (std::count(setting.available.begin(), setting.available.end(), true) < 2 ||
      (setting.number > kScreeningRounds && is_hopeless(diagnosis))) {
    return {};
  }
  if (diagnosis.set().rules.exhaustive) {
    const int seats = (diagnosis.layout().node_count() + 1) / 2 * 2;
    const auto turns = static_cast<std::uint32_t>(seats - 1);
    if (setting.number <= turns) {
      add_round_robin(round, seats, static_cast<int>(setting.number - 1));
    } else if (setting.number < turns + kMaxDiagnosisRounds) {
      add_retests(round);
      add_missing_ports(round);
      add_missing_crossings(round, 1);
      add_repeats_of_excused(round);
    }
    return round.pairings();
  }

  if (setting.number == 1) {
    add_missing_crossings(round, 2);
    add_missing_crossings(round, 1);
    add_screening(round, setting.seed);
  } else if (setting.number == kScreeningRounds) {
    add_retests(round);
    add_missing_crossings(round, 1);
    add_missing_ports(round);
    add_screening(round, setting.seed);
  }
  // Two nodes have no second round of screening to do.
  if (!round.pairings().empty() || setting.number > kMaxDiagnosisRounds) {
    return round.pairings();
  }
  if (diagnosis.set().rules.cross_switch_flows) {
    add_retests(round);
    add_missing_ports(round);
    add_missing_crossings(round, 1);
  } else {
    add_loads_and_retests(round, setting.number);
  }
  add_repeats_of_excused(round);
  return round.pairings();
}

}  // namespace fabricbench
