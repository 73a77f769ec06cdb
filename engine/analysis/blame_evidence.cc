#include "engine/analysis/blame_evidence.h"

#include "common/statistics.h"
#include "domain/blame_tuning.h"

namespace fabricbench {

BlameEvidence::BlameEvidence(const Diagnosis& diagnosis, const Blame& blame)
    : diagnosis_(diagnosis), blame_(blame) {
  for (const Hypothesis* hypothesis : blame.hypotheses) {
    contrary_count_ += static_cast<size_t>(hypothesis->contrary);
    for (const int index : hypothesis->support) {
      if (blame.shown_by == ShownBy::loads) {
        loads_.push_back(&diagnosis.loads()[index]);
      } else {
        probes_.push_back(&diagnosis.probes()[index]);
      }
    }
  }
}

BlameEvidence::Rates BlameEvidence::median_rates() const {
  std::vector<double> measured;
  std::vector<double> expected;
  for (const Probe* probe : probes_) {
    measured.push_back(probe->gb_per_s());
    expected.push_back(diagnosis_.probe_set().standard_of(*probe).expected_gb_per_s.value_or(0));
  }
  for (const Load* load : loads_) {
    measured.push_back(load->carried_gb_per_s);
    expected.push_back(load->expected_gb_per_s.value_or(0));
  }
  return {.measured_gb_per_s = median(measured), .expected_gb_per_s = median(expected)};
}

std::optional<double> BlameEvidence::typical(std::optional<double> ProbeResult::* figure) const {
  std::vector<double> values;
  for (const Probe* probe : probes_) {
    if (const auto& value = probe->result.*figure) {
      values.push_back(*value);
    }
  }
  return 2 * values.size() > probes_.size() ? std::optional(median(values)) : std::nullopt;
}

RateBasis BlameEvidence::basis() const {
  return diagnosis_.probe_set().standard_of(*probes_.front()).basis;
}

double BlameEvidence::fault_below() const {
  return probes_.empty() ? loads_.back()->fault_below : probes_.front()->fault_below;
}

bool BlameEvidence::is_good_at_times() const {
  return std::ranges::all_of(blame_.hypotheses, &Hypothesis::intermittent);
}

bool BlameEvidence::is_intermittent() const {
  return is_good_at_times() ||
         holds_for_most_probes([](const Probe& probe) { return probe.result.stalled; });
}

bool BlameEvidence::is_gpu_link() const {
  if (blame_.part.kind != FabricPartKind::port || blame_.on_all_rails) {
    return false;
  }
  std::vector<double> shares;
  for (const Probe* probe : probes_) {
    if (const auto share = host_copy_share(*probe->task, probe->a == blame_.part.a ? 0 : 1)) {
      shares.push_back(*share);
    }
  }
  return shares.size() >= tuning::kFewestHostCopyReadings && median(shares) < fault_below();
}

bool BlameEvidence::looks_like_chance() const {
  const bool is_one_slow_reading = blame_.part.kind == FabricPartKind::path && slow_count() == 1 &&
                                   blame_.alternatives().empty();
  return !is_dead() && (is_one_slow_reading || contrary_count_ > slow_count());
}

bool BlameEvidence::may_be_distance() const {
  // Only where paths of unknown length were held against each other.
  if (probes_.empty() || diagnosis_.rules().imported || probes_.front()->length != kNone ||
      basis() == RateBasis::link_speed) {
    return false;
  }
  const FabricPartKind kind = blame_.part.kind;
  // Distance slows some pairs and not others, which looks like one of these.
  const bool depends_on_the_pair =
      kind == FabricPartKind::path || kind == FabricPartKind::boundary || is_intermittent();
  // But it slows every path of a node that is alone on its switch.
  const bool may_be_a_lone_node = kind == FabricPartKind::port && blame_.on_all_rails &&
                                  blame_.share() > tuning::kLongerPathFloorShare;
  return (depends_on_the_pair || may_be_a_lone_node) &&
         blame_.share() > fault_below() - tuning::kUnknownLengthAllowanceShare;
}

bool BlameEvidence::may_be_busy_neighbours() const {
  // Their traffic would not slow every single probe of one NIC, or of a whole rail.
  const FabricPartKind kind = blame_.part.kind;
  if ((kind == FabricPartKind::port || kind == FabricPartKind::rail) && !is_good_at_times()) {
    return false;
  }
  return holds_for_most_probes([](const Probe& probe) { return probe.busy_neighbour.has_value(); });
}

}  // namespace fabricbench
