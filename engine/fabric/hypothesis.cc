#include "engine/fabric/hypothesis.h"

#include <algorithm>
#include <boost/math/special_functions/beta.hpp>

#include "domain/blame_tuning.h"

namespace fabricbench {
namespace {

// The shares of its support agree within the tolerance.
bool has_one_level(Observations observations, const Hypothesis& hypothesis) {
  const auto [lowest, highest] = std::ranges::minmax(
      hypothesis.support, {}, [&](int index) { return observations[index]->share; });
  const Observation& best = *observations[highest];
  return observations[lowest]->share >= best.share * best.fault_below;
}

// How often a run of this size would show so many slow readings on some part, by outliers alone.
double expected_by_chance(Observations observations, double outlier_rate,
                          const Hypothesis& hypothesis, double slow_readings) {
  // The binomial tail: at least so many of this one part's readings are outliers.
  const double for_one_part =
      boost::math::ibeta(slow_readings, hypothesis.contrary + 1.0, outlier_rate);
  // There are about as many parts where it might have shown as there are observations.
  const double for_any_part = for_one_part * static_cast<double>(observations.size());
  return has_one_level(observations, hypothesis) ? for_any_part * tuning::kChanceOfAgreement
                                                 : for_any_part;
}

bool has_pairs_to_confirm(const Hypothesis& hypothesis) {
  const int needed =
      hypothesis.intermittent ? tuning::kFewestPairsIfIntermittent : tuning::kFewestPairs;
  return hypothesis.part.kind == FabricPartKind::path || hypothesis.pairs >= needed;
}

// Faults at the other ends of its support could not account for it, or no more pairs can be had.
bool has_pairs_to_settle(const Hypothesis& hypothesis, double slow_readings) {
  if (hypothesis.part.kind == FabricPartKind::path) {
    return true;
  }
  if (is_shared_part(hypothesis.part)) {
    return hypothesis.disjoint_pairs >= tuning::kPairsToSettle ||
           slow_readings >= tuning::kReadingsToSettleSharedPart;
  }
  return hypothesis.pairs >= tuning::kPairsToSettle ||
         slow_readings >= tuning::kReadingsToSettlePort;
}

}  // namespace

void weigh_against_chance(Observations observations, double outlier_rate, Hypothesis& hypothesis) {
  double slow_readings = 0;
  int unshared_readings = 0;
  for (const int index : hypothesis.support) {
    slow_readings += observations[index]->weight;
    if (observations[index]->grade == Grade::slow) {
      ++unshared_readings;
    }
  }
  const double chance = expected_by_chance(observations, outlier_rate, hypothesis, slow_readings);
  hypothesis.confirmed = slow_readings >= tuning::kFewestSlowReadings &&
                         unshared_readings >= tuning::kFewestUnsharedReadings &&
                         has_pairs_to_confirm(hypothesis) && chance < tuning::kChanceToConfirm;
  hypothesis.settled = hypothesis.confirmed && chance < tuning::kChanceToSettle &&
                       has_pairs_to_settle(hypothesis, slow_readings);
  hypothesis.is_promising =
      hypothesis.part.kind == FabricPartKind::port && hypothesis.intermittent &&
      !hypothesis.confirmed &&
      hypothesis.share < observations[hypothesis.support.front()]->fault_below &&
      (has_one_level(observations, hypothesis) || has_pairs_to_confirm(hypothesis)) &&
      chance < tuning::kChanceToProlong;
}

void weigh_at_face_value(Hypothesis& hypothesis) {
  // If a pair failed and neither end has worked with anyone else, nothing shows where the fault is.
  const bool both_ends_untried = count_of_kind(hypothesis.alternatives, FabricPartKind::port) == 2;
  hypothesis.confirmed = !(hypothesis.is_dead() && both_ends_untried);
  hypothesis.settled = hypothesis.confirmed;
}

}  // namespace fabricbench
