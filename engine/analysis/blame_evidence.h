// The slow probes or loads behind one Blame, and what they say beyond which part is slow.
#pragma once

#include <algorithm>
#include <functional>

#include "engine/fabric/blame.h"

namespace fabricbench {

class BlameEvidence {
 public:
  // Both must outlast it.
  BlameEvidence(const Diagnosis& diagnosis, const Blame& blame);

  const Diagnosis& diagnosis() const { return diagnosis_; }
  const Blame& blame() const { return blame_; }

  // Exactly one of these is empty, by Blame::shown_by.
  const std::vector<const Probe*>& probes() const { return probes_; }
  const std::vector<const Load*>& loads() const { return loads_; }
  size_t slow_count() const { return probes_.size() + loads_.size(); }
  // How many observations through the part did better than the fault would allow.
  size_t contrary_count() const { return contrary_count_; }

  // It holds for more than half of the probes.
  template <typename Predicate>
  bool holds_for_most_probes(Predicate holds) const {
    const auto count = std::ranges::count_if(
        probes_, [&](const Probe* probe) { return std::invoke(holds, *probe); });
    return 2 * count > std::ssize(probes_);
  }

  struct Rates {
    double measured_gb_per_s = 0;
    double expected_gb_per_s = 0;
  };
  Rates median_rates() const;
  // Its median, if most of the slow probes have that figure.
  std::optional<double> typical(std::optional<double> ProbeResult::* figure) const;
  // What the probes were held against. There must be some.
  RateBasis basis() const;

  bool is_dead() const { return blame_.share() == 0; }
  bool is_beyond_tolerance() const { return blame_.share() < fault_below(); }
  // It was good at times, or it stalls within a measurement.
  bool is_intermittent() const;
  // The part is a port whose GPU also copied slowly to or from its host, so the NIC was starved.
  bool is_gpu_link() const;

  // Reasons why it may be no fault at all.

  // For a blame that is not confirmed: it is what outliers look like, and every part that it relied
  // on has been good more often than not.
  bool looks_like_chance() const;
  // It may only be a longer path, which no topology told of.
  bool may_be_distance() const;
  // A busy node may have been using the links between the probes' nodes.
  bool may_be_busy_neighbours() const;

 private:
  double fault_below() const;
  bool is_good_at_times() const;

  const Diagnosis& diagnosis_;
  const Blame& blame_;
  std::vector<const Probe*> probes_;
  std::vector<const Load*> loads_;
  size_t contrary_count_ = 0;
};

}  // namespace fabricbench
