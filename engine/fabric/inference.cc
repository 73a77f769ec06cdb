#include "engine/fabric/inference.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <boost/math/special_functions/beta.hpp>
#include <queue>

#include "common/statistics.h"

namespace fabricbench {
namespace {

// How many findings outliers alone may be expected to cause in a run: for reporting one, and for
// ending its retests.
constexpr double kChanceToConfirm = 0.002;
constexpr double kChanceToSettle = 0.0003;
// A fault holds its readings to one level, and outliers scatter. At most this many of their runs
// would agree within the tolerance.
constexpr double kChanceOfAgreement = 0.1;
constexpr double kLeastOutlierRate = 0.005;
constexpr double kFewestSlowReadings = 3;
// So many readings must do where no more different pairs can be had.
constexpr double kReadingsToGiveUp = 5;
// A good observation clears a part only if it beat the part's rate by this much. A long path can be
// healthy at the very rate to which a faulty NIC holds a short one.
constexpr double kClearingLead = 1.03;

// A fault caps everything that passes through it, so its level is that of the best of its support.
struct Level {
  double share = 0;
  double relative = 0;
};

struct Candidate {
  std::vector<int> support;
  int contrary = 0;
};

class Explainer {
 public:
  Explainer(const std::vector<const Observation*>& observations, const PartLister& list_parts,
            bool repeated)
      : observations_(observations), list_parts_(list_parts), repeated_(repeated) {
    result_.explained_by.assign(observations.size(), kNone);
  }

  Explanation run() && {
    index_suspect_parts();
    explain_by_steady_parts();
    estimate_outlier_rate();
    for (Hypothesis& hypothesis : result_.hypotheses) {
      weigh(hypothesis);
    }
    // A pair that has been slow every time is a path, whatever else its ends have done.
    explain_by_paths(
        [](const Hypothesis& path) { return path.support.size() > 1 && !path.intermittent; });
    if (repeated_) {
      explain_by_intermittent_parts();
    }
    explain_by_paths([&](const Hypothesis& path) { return !is_one_off(path); });
    return std::move(result_);
  }

 private:
  const Observation& at(int index) const { return *observations_[index]; }
  bool is_unexplained(int index) const {
    return at(index).is_slow() && result_.explained_by[index] == kNone;
  }
  // What a shared part does under load is judged by the sum of its flows.
  bool may_support(int index, const FabricPart& part) const {
    return is_unexplained(index) && (at(index).grade == Grade::slow || !is_composite(part));
  }
  FabricPart pair_of(int index) const {
    return path_part(at(index).a, at(index).b, at(index).rail);
  }

  void index_suspect_parts() {
    std::vector<FabricPart> parts;
    for (const Observation* observation : observations_) {
      if (observation->is_slow()) {
        list_parts_(*observation, parts);
        suspects_.insert(suspects_.end(), parts.begin(), parts.end());
      }
    }
    std::ranges::sort(suspects_);
    suspects_.erase(std::ranges::unique(suspects_).begin(), suspects_.end());
    for (const FabricPart& part : suspects_) {
      through_[part];
    }
    for (size_t index = 0; index < observations_.size() && !suspects_.empty(); ++index) {
      list_parts_(*observations_[index], parts);
      for (const FabricPart& part : parts) {
        if (const auto found = through_.find(part); found != through_.end()) {
          found->second.push_back(static_cast<int>(index));
        }
      }
    }
  }

  Level level_of(const std::vector<int>& support) const {
    std::vector<double> shares;
    std::vector<double> relatives;
    for (const int index : support) {
      shares.push_back(at(index).share);
      relatives.push_back(at(index).relative);
    }
    return {.share = healthy_level(shares), .relative = healthy_level(relatives)};
  }

  int count_contrary(const FabricPart& part, const Level& level) const {
    return static_cast<int>(std::ranges::count_if(through_.at(part), [&](int index) {
      const Observation& seen = at(index);
      return seen.grade == Grade::good
                 ? seen.relative > kClearingLead * level.relative
                 : !is_unexplained(index) && seen.share * seen.fault_below > level.share &&
                       seen.relative * seen.fault_below > level.relative;
    }));
  }

  Candidate examine(const FabricPart& part) const {
    Candidate candidate;
    std::ranges::copy_if(through_.at(part), std::back_inserter(candidate.support),
                         [&](int index) { return may_support(index, part); });
    if (candidate.support.empty()) {
      return candidate;
    }
    const Level level = level_of(candidate.support);
    candidate.contrary = count_contrary(part, level);
    // What is much slower still has a second fault within this one. A bad cable's rate scatters,
    // so for a port that holds only where one pair alone stands out.
    const auto is_worse = [&](int index) {
      const Observation& seen = at(index);
      return seen.share < level.share * seen.fault_below &&
             seen.relative < level.relative * seen.fault_below;
    };
    std::vector<int> worse;
    std::ranges::copy_if(candidate.support, std::back_inserter(worse), is_worse);
    const bool one_stands_out = part.kind == FabricPartKind::port && repeated_ &&
                                count_pairs(worse) == 1 && count_pairs(candidate.support) > 2;
    if (is_composite(part) || one_stands_out) {
      std::erase_if(candidate.support, is_worse);
    }
    return candidate;
  }

  bool is_steady(size_t slow, int contrary) const {
    return static_cast<size_t>(contrary) * (repeated_ ? 9 : 2) <= slow;
  }

  int count_pairs(const std::vector<int>& support) const {
    absl::flat_hash_set<FabricPart> pairs;
    for (const int index : support) {
      pairs.insert(pair_of(index));
    }
    return static_cast<int>(pairs.size());
  }

  // Greedy set cover. A part's gain only shrinks, so it is examined again only at the queue's head.
  void explain_by_steady_parts() {
    using Entry = std::pair<std::int64_t, FabricPart>;
    std::priority_queue<Entry, std::vector<Entry>, std::greater<>> queue;
    for (const FabricPart& part : suspects_) {
      if (part.kind != FabricPartKind::path) {
        queue.emplace(-static_cast<std::int64_t>(through_.at(part).size()), part);
      }
    }
    while (!queue.empty()) {
      const auto [promised, part] = queue.top();
      queue.pop();
      Candidate candidate = examine(part);
      const auto gain = static_cast<std::int64_t>(candidate.support.size());
      if (!is_steady(candidate.support.size(), candidate.contrary) ||
          count_pairs(candidate.support) < 2) {
        continue;
      }
      if (gain < -promised) {
        queue.emplace(-gain, part);
      } else {
        adopt(describe(part, std::move(candidate)));
        absorb_hints(result_.hypotheses.back());
      }
    }
  }

  // They add nothing to a shared part's case, but need no other explanation either.
  void absorb_hints(const Hypothesis& hypothesis) {
    for (const int index : through_.at(hypothesis.part)) {
      if (is_unexplained(index) && at(index).grade == Grade::hint &&
          at(index).share >= hypothesis.share * at(index).fault_below) {
        result_.explained_by[index] = result_.explained_by[hypothesis.support.front()];
      }
    }
  }

  void estimate_outlier_rate() {
    absl::flat_hash_map<FabricPart, double> slow_by_pair;
    for (size_t index = 0; index < observations_.size(); ++index) {
      if (is_unexplained(static_cast<int>(index))) {
        slow_by_pair[pair_of(static_cast<int>(index))] += observations_[index]->worth;
      }
    }
    const auto outliers = std::count_if(slow_by_pair.begin(), slow_by_pair.end(), [](auto pair) {
      return pair.second < kFewestSlowReadings;
    });
    const auto clear = std::ranges::count_if(
        observations_, [](const Observation* seen) { return seen->grade != Grade::unclear; });
    result_.outlier_rate = std::max(
        kLeastOutlierRate, static_cast<double>(outliers) / (static_cast<double>(clear) + 20));
  }

  template <typename Predicate>
  void explain_by_paths(Predicate is_wanted) {
    for (const FabricPart& part : suspects_) {
      if (part.kind != FabricPartKind::path) {
        break;
      }
      if (Candidate candidate = examine(part); !candidate.support.empty()) {
        Hypothesis path = describe(part, std::move(candidate));
        weigh(path);
        if (is_wanted(path)) {
          adopt(std::move(path));
        }
      }
    }
  }

  void explain_by_intermittent_parts() {
    std::vector<std::pair<size_t, FabricPart>> ranking;
    for (const FabricPart& part : suspects_) {
      if (part.kind == FabricPartKind::port || part.kind == FabricPartKind::uplink) {
        ranking.emplace_back(examine_loosely(part).support.size(), part);
      }
    }
    std::ranges::stable_sort(ranking, std::greater(), &std::pair<size_t, FabricPart>::first);
    for (const auto& [slow, part] : ranking) {
      Candidate candidate = examine_loosely(part);
      if (count_pairs(candidate.support) < 2 || (is_composite(part) && candidate.contrary == 0) ||
          static_cast<size_t>(candidate.contrary) > 2 * candidate.support.size()) {
        continue;
      }
      Hypothesis hypothesis = describe(part, std::move(candidate));
      weigh(hypothesis);
      // Until then its support may be separate paths, and stays free for those.
      if (hypothesis.confirmed) {
        adopt(std::move(hypothesis));
      } else {
        result_.hypotheses.push_back(std::move(hypothesis));
      }
    }
  }

  // An intermittent fault has no one level.
  Candidate examine_loosely(const FabricPart& part) const {
    Candidate candidate;
    for (const int index : through_.at(part)) {
      if (may_support(index, part)) {
        candidate.support.push_back(index);
      }
      candidate.contrary += at(index).grade == Grade::good ? 1 : 0;
    }
    return candidate;
  }

  bool is_one_off(const Hypothesis& path) const {
    return repeated_ && !path.confirmed && path.contrary > 0 &&
           (path.support.size() == 1 || static_cast<size_t>(path.contrary) > path.support.size());
  }

  std::vector<FabricPart> alternatives_to(const Hypothesis& hypothesis) const {
    std::vector<FabricPart> common;
    std::vector<FabricPart> parts;
    list_parts_(at(hypothesis.support.front()), common);
    for (const int index : hypothesis.support) {
      list_parts_(at(index), parts);
      std::erase_if(common, [&](const auto& part) { return std::ranges::count(parts, part) == 0; });
    }
    const Level level = level_of(hypothesis.support);
    std::erase_if(common, [&](const FabricPart& part) {
      // Looking at a few first spares going through all of a rail for every outlier on it.
      const std::vector<int>& through = through_.at(part);
      const auto few = std::span(through).first(std::min<size_t>(through.size(), 64));
      const auto better = std::ranges::count_if(few, [&](int index) {
        return at(index).grade == Grade::good &&
               at(index).relative > kClearingLead * level.relative;
      });
      return part == hypothesis.part || better > 32 || blamed_.contains(part) ||
             count_contrary(part, level) > hypothesis.contrary;
    });
    std::ranges::sort(common);
    return common;
  }

  Hypothesis describe(const FabricPart& part, Candidate candidate) const {
    Hypothesis hypothesis{
        .part = part, .support = std::move(candidate.support), .contrary = candidate.contrary};
    std::vector<double> shares;
    absl::flat_hash_set<int> ends;
    for (const int index : hypothesis.support) {
      shares.push_back(at(index).share);
      if (!ends.contains(at(index).a) && !ends.contains(at(index).b)) {
        ends.insert({at(index).a, at(index).b});
        ++hypothesis.disjoint_pairs;
      }
    }
    hypothesis.share = median(shares);

    hypothesis.intermittent =
        hypothesis.contrary > 0 && !is_steady(shares.size(), hypothesis.contrary);
    hypothesis.pairs = count_pairs(hypothesis.support);
    hypothesis.alternatives = alternatives_to(hypothesis);
    return hypothesis;
  }

  bool has_one_level(const Hypothesis& hypothesis) const {
    const auto [lowest, highest] =
        std::ranges::minmax(hypothesis.support, {}, [&](int index) { return at(index).share; });
    return at(lowest).share >= at(highest).share * at(highest).fault_below;
  }

  void weigh(Hypothesis& hypothesis) const {
    if (!repeated_) {
      // Without another partner for each end, a slow pair cannot be called a path.
      const bool ends_unknown =
          std::ranges::count(hypothesis.alternatives, FabricPartKind::port, &FabricPart::kind) == 2;
      hypothesis.confirmed = hypothesis.settled = !ends_unknown || hypothesis.share > 0;
      return;
    }
    double slow = 0;
    for (const int index : hypothesis.support) {
      slow += at(index).worth;
    }
    const auto alone = std::ranges::count_if(
        hypothesis.support, [&](int index) { return at(index).grade == Grade::slow; });
    // The binomial tail, for one part, times the number of places where it might have shown.
    const double chance =
        boost::math::ibeta(slow, hypothesis.contrary + 1.0, result_.outlier_rate) *
        static_cast<double>(observations_.size()) *
        (has_one_level(hypothesis) ? kChanceOfAgreement : 1);
    const bool varied = hypothesis.part.kind == FabricPartKind::path ||
                        hypothesis.pairs >= (hypothesis.intermittent ? 3 : 2);
    hypothesis.confirmed =
        slow >= kFewestSlowReadings && alone >= 2 && varied && chance < kChanceToConfirm;
    // Two faulty NICs can spoil two pairs that have no end in common, but not three.
    const bool distinct = is_composite(hypothesis.part)
                              ? hypothesis.disjoint_pairs >= 3 || slow >= 2 * kReadingsToGiveUp
                              : hypothesis.part.kind == FabricPartKind::path ||
                                    hypothesis.pairs >= 3 || slow >= kReadingsToGiveUp;
    hypothesis.settled = hypothesis.confirmed && chance < kChanceToSettle && distinct;
  }

  void adopt(Hypothesis hypothesis) {
    for (const int index : hypothesis.support) {
      result_.explained_by[index] = static_cast<int>(result_.hypotheses.size());
    }
    blamed_.insert(hypothesis.part);
    result_.hypotheses.push_back(std::move(hypothesis));
  }

  const std::vector<const Observation*>& observations_;
  const PartLister& list_parts_;

  bool repeated_;
  // Every part under a slow observation, in order; and all observations through each.
  std::vector<FabricPart> suspects_;
  absl::flat_hash_map<FabricPart, std::vector<int>> through_;
  absl::flat_hash_set<FabricPart> blamed_;
  Explanation result_;
};

}  // namespace

Explanation explain(const std::vector<const Observation*>& observations,
                    const PartLister& list_parts, bool repeated) {
  return Explainer(observations, list_parts, repeated).run();
}

}  // namespace fabricbench
