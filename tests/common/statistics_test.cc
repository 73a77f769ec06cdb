#include "common/statistics.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

namespace fabricbench {
namespace {

TEST(Statistics, MatchTextbookValues) {
  std::vector<double> values(100);
  std::iota(values.rbegin(), values.rend(), 1);
  const Summary summary = summarize(values);
  EXPECT_DOUBLE_EQ(summary.median, 50.5);
  EXPECT_DOUBLE_EQ(summary.p95, 95.05);
  EXPECT_DOUBLE_EQ(summary.p99, 99.01);
  EXPECT_DOUBLE_EQ(summary.spread, 1.4826 * 25 / 50.5);
  EXPECT_EQ(summary.ci_low, 40);
  EXPECT_EQ(summary.ci_high, 61);
  EXPECT_NEAR(summary.confidence, 0.9648, 1e-4);
}

TEST(Statistics, FewSamplesAdmitTheirLowConfidence) {
  EXPECT_DOUBLE_EQ(summarize({1, 2, 3}).confidence, 0.75);
  EXPECT_DOUBLE_EQ(summarize({1}).confidence, 0);
}

TEST(Statistics, TheIntervalCoversTheMedianOfSkewedData) {
  std::mt19937 random(1);  // NOLINT(cert-msc*): seeded on purpose.
  std::lognormal_distribution<double> skewed(0, 1);
  for (const size_t count : {6, 11, 50}) {
    int covered = 0;
    for (int trial = 0; trial < 2000; ++trial) {
      std::vector<double> values(count);
      std::ranges::generate(values, [&] { return skewed(random); });
      const Summary summary = summarize(values);
      covered += summary.ci_low <= 1 && 1 <= summary.ci_high ? 1 : 0;
    }
    EXPECT_GE(covered, 1880) << count;
  }
}

}  // namespace
}  // namespace fabricbench
