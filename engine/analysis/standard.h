// What a result is held against.
#pragma once

#include <algorithm>
#include <string>

#include "common/names.h"

namespace fabricbench {

struct Standard {
  pb::Reference reference;
  double expected;
  double limit;
  bool higher_is_better;
  std::string basis;
};

// `floor` is the share of the peak under which a result is a fault.
inline Standard peak_standard(double peak, double floor, const std::string& basis) {
  return {pb::REFERENCE_SPEED_OF_LIGHT, peak, peak * floor, true, basis};
}

// `doubt` is the share by which the measurement may be off; it counts in the part's favour.
inline pb::Judgement judge(const std::string& metric, double measured, const Standard& standard,
                           double doubt = 0) {
  pb::Judgement judgement;
  judgement.set_metric(metric);
  judgement.set_reference(standard.reference);
  judgement.set_measured(measured);
  judgement.set_expected(standard.expected);
  judgement.set_limit(standard.limit);
  judgement.set_met(standard.higher_is_better ? measured * (1 + doubt) >= standard.limit
                                              : measured * (1 - doubt) <= standard.limit);
  judgement.set_basis(standard.basis);
  return judgement;
}

inline bool falls_short(const pb::Point& point) {
  return !std::ranges::all_of(point.judgements(), &pb::Judgement::met);
}

}  // namespace fabricbench
