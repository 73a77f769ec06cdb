// The core of the diagnosis, on observations that are written down and not simulated.
#include "engine/fabric/explanation.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <ostream>
#include <random>

#include "engine/fabric/healthy_level.h"

namespace fabricbench {

// So that a failure shows the part.
// NOLINTNEXTLINE(misc-use-internal-linkage): GoogleTest finds it only in the part's own namespace.
inline std::ostream& operator<<(std::ostream& out, const FabricPart& part) {
  return out << "{kind " << static_cast<int>(part.kind) << ", " << part.a << ", " << part.b << "}";
}

namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAre;

// One rail of four leaves under a spine. Nodes 0 to 7 are on leaf 0, 8 to 15 on leaf 1, and so on.
class WrittenFabric {
 public:
  static constexpr int kNodesPerLeaf = 8;
  static constexpr int kNodes = 4 * kNodesPerLeaf;

  static FabricPart nic(int node) { return port_part(node, 0); }
  static FabricPart uplink(int leaf) { return uplink_part(leaf, 0); }
  static FabricPart leaf(int number) { return switch_part(number, 0); }
  static FabricPart path(int a, int b) { return path_part(a, b, 0); }

  static void list_parts(const Observation& seen, std::vector<FabricPart>& parts) {
    const int leaf_a = seen.a / kNodesPerLeaf;
    const int leaf_b = seen.b / kNodesPerLeaf;
    parts = {path(seen.a, seen.b), nic(seen.a), nic(seen.b), leaf(leaf_a)};
    if (leaf_a != leaf_b) {
      parts.insert(parts.end(), {leaf(leaf_b), uplink(leaf_a), uplink(leaf_b)});
    }
  }

  // The tolerance is 10%. The reference lasts until the next observation.
  Observation& see(int a, int b, double share) {
    return observations.emplace_back(Observation{.a = a,
                                                 .b = b,
                                                 .grade = share < 0.93 ? Grade::slow : Grade::good,
                                                 .share = share,
                                                 .rate = share,
                                                 .suspect_below = 0.93,
                                                 .fault_below = 0.9});
  }

  // A good observation between each of these nodes and the next.
  void see_good_chain(const std::vector<int>& nodes) {
    for (size_t i = 1; i < nodes.size(); ++i) {
      see(nodes[i - 1], nodes[i], 1);
    }
  }

  Explanation explained(Repeats repeats = Repeats::possible) const {
    std::vector<const Observation*> pointers;
    pointers.reserve(observations.size());
    for (const Observation& seen : observations) {
      pointers.push_back(&seen);
    }
    return explain(pointers, list_parts, repeats);
  }

  std::vector<Observation> observations;
};

std::vector<FabricPart> suspected_parts(const Explanation& explanation) {
  std::vector<FabricPart> parts;
  std::ranges::transform(explanation.hypotheses, std::back_inserter(parts), &Hypothesis::part);
  return parts;
}

std::vector<FabricPart> confirmed_parts(Explanation explanation) {
  std::erase_if(explanation.hypotheses, [](const Hypothesis& one) { return !one.confirmed; });
  return suspected_parts(explanation);
}

class Explain : public ::testing::Test, public WrittenFabric {};

TEST_F(Explain, GoodObservationsNeedNoExplanation) {
  EXPECT_THAT(explained().hypotheses, IsEmpty());
  see_good_chain({0, 1, 2, 8});
  EXPECT_THAT(explained().hypotheses, IsEmpty());
  EXPECT_THAT(explained().explained_by, ElementsAre(kNone, kNone, kNone));
}

TEST_F(Explain, OneSlowPairIsAPathThatEitherEndWouldExplain) {
  see_good_chain({2, 3});
  see(0, 1, 0.5);
  const Explanation explanation = explained();
  ASSERT_THAT(suspected_parts(explanation), ElementsAre(path(0, 1)));
  EXPECT_THAT(explanation.hypotheses[0].alternatives, ElementsAre(nic(0), nic(1)));
  EXPECT_FALSE(explanation.hypotheses[0].confirmed);
}

TEST_F(Explain, ANicIsSuspectedWithTwoPartnersAndConfirmedWithThree) {
  see_good_chain({1, 2, 3, 4});
  see(0, 1, 0.5);
  see(2, 0, 0.51);
  EXPECT_THAT(suspected_parts(explained()), ElementsAre(nic(0)));
  EXPECT_THAT(confirmed_parts(explained()), IsEmpty());

  see(0, 3, 0.52);
  const Explanation explanation = explained();
  ASSERT_THAT(confirmed_parts(explanation), ElementsAre(nic(0)));
  const Hypothesis& found = explanation.hypotheses[0];
  EXPECT_TRUE(found.settled);
  EXPECT_FALSE(found.intermittent);
  EXPECT_EQ(found.share, 0.51);
  EXPECT_THAT(found.support, ElementsAre(3, 4, 5));
  EXPECT_THAT(found.alternatives, IsEmpty());
}

TEST_F(Explain, APairThatIsAlwaysSlowBetweenGoodEndsIsAPath) {
  see_good_chain({0, 2, 1});
  for (int repeat = 0; repeat < 3; ++repeat) {
    see(0, 1, 0.5);
  }
  const Explanation explanation = explained();
  ASSERT_THAT(confirmed_parts(explanation), ElementsAre(path(0, 1)));
  EXPECT_THAT(explanation.hypotheses[0].alternatives, IsEmpty());
}

TEST_F(Explain, ASlowPairWhoseRepeatIsGoodIsAnOutlier) {
  see(0, 1, 0.5);
  see(0, 1, 1);
  EXPECT_THAT(explained().hypotheses, IsEmpty());
  EXPECT_THAT(explained().explained_by, ElementsAre(kNone, kNone));
}

TEST_F(Explain, OneSwitchIsPreferredToAllOfItsNics) {
  for (const int node : {0, 2, 4, 6}) {
    see(node, node + 1, 0.5);
    see(node, (node + 3) % kNodesPerLeaf, 0.5);
  }
  EXPECT_THAT(suspected_parts(explained()), ElementsAre(leaf(0)));
}

TEST_F(Explain, AFastProbeWithinTheLeafTellsItsUplinkFromTheSwitch) {
  see(0, 8, 0.5);
  see(1, 16, 0.5);
  see(2, 24, 0.5);
  ASSERT_THAT(confirmed_parts(explained()), ElementsAre(uplink(0)));
  EXPECT_THAT(explained().hypotheses[0].alternatives, ElementsAre(leaf(0)));

  see(3, 4, 1);
  ASSERT_THAT(confirmed_parts(explained()), ElementsAre(uplink(0)));
  EXPECT_THAT(explained().hypotheses[0].alternatives, IsEmpty());
}

TEST_F(Explain, TwoUplinksThatOnlyMetEachOtherAreAlternatives) {
  see_good_chain({0, 1, 2});
  see_good_chain({8, 9, 10});
  for (const int node : {0, 1, 2}) {
    see(node, node + kNodesPerLeaf, 0.5);
  }
  const Explanation explanation = explained();
  ASSERT_THAT(confirmed_parts(explanation), ElementsAre(uplink(0)));
  EXPECT_THAT(explanation.hypotheses[0].alternatives, ElementsAre(uplink(1)));
}

TEST_F(Explain, AWorseNicWithinASlowSwitchIsASecondFault) {
  for (const int node : {1, 2, 3, 4, 5, 6}) {
    see(node, node + 1, 0.7);
  }
  for (const int partner : {1, 2, 3}) {
    see(0, partner, 0.2);
  }
  EXPECT_THAT(confirmed_parts(explained()), UnorderedElementsAre(leaf(0), nic(0)));
}

TEST_F(Explain, AGoodLongPathThatIsNoFasterDoesNotClearANic) {
  see_good_chain({1, 2, 3, 4});
  for (const int partner : {1, 2, 3}) {
    see(0, partner, 0.88);
  }
  see(0, 8, 1).rate = 0.88;
  EXPECT_THAT(confirmed_parts(explained()), ElementsAre(nic(0)));

  observations.back().rate = 1;
  EXPECT_THAT(confirmed_parts(explained()), IsEmpty());
}

TEST_F(Explain, ANicThatIsSometimesGoodIsIntermittent) {
  // Many good observations make outliers rare enough to be ruled out.
  for (int round = 0; round < 20; ++round) {
    see_good_chain({1, 2, 3, 4, 5, 6, 7, 8, 16, 24});
  }
  for (const int partner : {1, 2, 3, 4, 5}) {
    see(0, partner, 0.5);
  }
  see_good_chain({6, 0, 7});
  const Explanation explanation = explained();
  ASSERT_THAT(confirmed_parts(explanation), ElementsAre(nic(0)));
  EXPECT_TRUE(explanation.hypotheses[0].intermittent);
  EXPECT_EQ(explanation.hypotheses[0].contrary, 2);
}

TEST_F(Explain, FrequentOutliersRaiseTheBarForAFinding) {
  see_good_chain({1, 2, 3, 4});
  for (const int partner : {1, 2, 3}) {
    see(0, partner, 0.5);
  }
  ASSERT_THAT(confirmed_parts(explained()), ElementsAre(nic(0)));
  for (int node = kNodesPerLeaf; node < kNodes; node += 2) {
    see(node, node + 1, 0.6);
    see(node, node + 1, 1);
  }
  EXPECT_THAT(suspected_parts(explained()), ElementsAre(nic(0)));
  EXPECT_THAT(confirmed_parts(explained()), IsEmpty());
}

TEST_F(Explain, HintsAloneConfirmNothingAndNeverBlameASharedPart) {
  for (const int partner : {8, 16, 24}) {
    see(0, partner, 0.5).grade = Grade::hint;
  }
  see(1, 9, 0.5).grade = Grade::hint;
  EXPECT_THAT(suspected_parts(explained()), ElementsAre(nic(0), path(1, 9)));
  EXPECT_THAT(confirmed_parts(explained()), IsEmpty());
}

TEST_F(Explain, AnUnclearObservationBlamesNothing) {
  for (const int partner : {1, 2, 3}) {
    see(0, partner, 0.5).grade = Grade::unclear;
  }
  EXPECT_THAT(explained().hypotheses, IsEmpty());
}

TEST_F(Explain, ALogIsTakenAtItsWordUnlessItShowsOnlyAFailedPair) {
  see(0, 1, 0.5);
  see(8, 9, 0);
  EXPECT_THAT(confirmed_parts(explained(Repeats::impossible)), ElementsAre(path(0, 1)));

  see_good_chain({8, 10, 9});
  EXPECT_THAT(confirmed_parts(explained(Repeats::impossible)), ElementsAre(path(0, 1), path(8, 9)));
}

// Each pair is seen once, at the share of the worst fault that it relies on.
WrittenFabric observe_all_pairs(const std::map<FabricPart, double>& faults) {
  WrittenFabric fabric;
  std::vector<FabricPart> parts;
  for (int a = 0; a < WrittenFabric::kNodes; ++a) {
    for (int b = a + 1; b < WrittenFabric::kNodes; ++b) {
      WrittenFabric::list_parts({.a = a, .b = b}, parts);
      double share = 1;
      for (const FabricPart& part : parts) {
        if (const auto fault = faults.find(part); fault != faults.end()) {
          share = std::min(share, fault->second);
        }
      }
      fabric.see(a, b, share);
    }
  }
  return fabric;
}

// They are on different leaves, and at most two of the four, so that neither hides the other.
std::map<FabricPart, double> draw_faults(std::mt19937& random) {
  const auto below = [&](unsigned bound) { return static_cast<int>(random() % bound); };
  std::map<FabricPart, double> faults;
  const int first_leaf = below(4);
  for (int count = below(3); count > 0; --count) {
    const int leaf = (first_leaf + count) % 4;
    const int node = (leaf * WrittenFabric::kNodesPerLeaf) + below(WrittenFabric::kNodesPerLeaf);
    const std::vector choices = {WrittenFabric::nic(node), WrittenFabric::uplink(leaf),
                                 WrittenFabric::leaf(leaf)};
    faults[choices[below(3)]] = 0.2 * below(5);
  }
  return faults;
}

TEST(ExplainProperty, AllPairsNameExactlyThePlantedPartsInAnyOrder) {
  for (unsigned seed = 1; seed <= 60; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const std::map<FabricPart, double> faults = draw_faults(random);
    WrittenFabric fabric = observe_all_pairs(faults);
    std::ranges::shuffle(fabric.observations, random);

    std::map<FabricPart, double> named;
    for (const Hypothesis& hypothesis : fabric.explained().hypotheses) {
      named[hypothesis.part] = hypothesis.share;
      EXPECT_TRUE(hypothesis.confirmed);
      EXPECT_EQ(hypothesis.contrary, 0);
    }
    EXPECT_EQ(named, faults);
  }
}

// Observations that need not agree with any set of faults.
WrittenFabric observe_at_random(std::mt19937& random) {
  WrittenFabric fabric;
  const auto nodes = 2 + (random() % (WrittenFabric::kNodes - 1));
  const auto slow_percent = random() % 100;
  for (auto count = random() % 80; count > 0; --count) {
    const auto a = random() % nodes;
    const auto b = (a + 1 + (random() % (nodes - 1))) % nodes;
    const double share =
        random() % 100 < slow_percent ? 0.2 * static_cast<double>(random() % 5) : 1;
    fabric.see(static_cast<int>(a), static_cast<int>(b), share);
  }
  return fabric;
}

bool relies_on(const Observation& seen, const FabricPart& part) {
  std::vector<FabricPart> parts;
  WrittenFabric::list_parts(seen, parts);
  return std::ranges::count(parts, part) > 0;
}

void expect_evidence_for(const Hypothesis& hypothesis, const std::vector<Observation>& all) {
  for (const int index : hypothesis.support) {
    EXPECT_TRUE(all[index].is_slow());
    EXPECT_TRUE(relies_on(all[index], hypothesis.part));
    for (const FabricPart& alternative : hypothesis.alternatives) {
      EXPECT_TRUE(relies_on(all[index], alternative));
    }
  }
  if (hypothesis.confirmed) {
    EXPECT_GE(hypothesis.support.size(), 3);
  }
  const auto fast = std::ranges::count_if(all, [&](const Observation& seen) {
    return seen.grade == Grade::good && relies_on(seen, hypothesis.part);
  });
  if (!hypothesis.intermittent) {
    EXPECT_LE(9 * fast, std::ssize(hypothesis.support));
  }
}

TEST(ExplainProperty, NothingIsBlamedWithoutEvidenceAndNoSlowObservationIsLost) {
  for (unsigned seed = 1; seed <= 300; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const WrittenFabric fabric = observe_at_random(random);
    const std::vector<Observation>& all = fabric.observations;
    const Explanation explanation = fabric.explained();
    for (const Hypothesis& hypothesis : explanation.hypotheses) {
      expect_evidence_for(hypothesis, all);
    }
    for (size_t i = 0; i < all.size(); ++i) {
      const auto did_better_on_that_pair = [&](const Observation& other) {
        return relies_on(other, WrittenFabric::path(all[i].a, all[i].b)) &&
               other.share > all[i].share;
      };
      if (const Hypothesis* cause = explanation.cause_of(i)) {
        EXPECT_THAT(cause->support, ::testing::Contains(static_cast<int>(i)));
      } else if (all[i].is_slow()) {
        EXPECT_TRUE(std::ranges::any_of(all, did_better_on_that_pair));
      }
    }
  }
}

TEST(HealthyLevel, ItHoldsWhileMostReadingsAreSlow) {
  std::vector<double> rates = {99, 100, 101};
  rates.insert(rates.end(), 9, 90.0);
  EXPECT_EQ(healthy_level(rates), 100);
}

TEST(HealthyLevel, AFewLeadersAreTheStandardOnlyIfTheyAreFarAhead) {
  std::vector<double> rates(19, 100.0);
  rates.push_back(113);
  EXPECT_EQ(healthy_level(rates), 100);
  rates.back() = 130;
  EXPECT_EQ(healthy_level(rates), 130);
}

}  // namespace
}  // namespace fabricbench
