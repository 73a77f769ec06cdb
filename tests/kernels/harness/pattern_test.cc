#include "kernels/harness/pattern.h"

#include <rapidcheck.h>

#include <cmath>

#include "kernels/benchmarks/gemm_rig.h"
#include "kernels/harness/host_memory.h"
#include "tests/support/errors.h"

namespace fabricbench {
namespace {

double value_at(const Pattern& pattern, std::uint64_t index) {
  const Buffer element = allocate_host(8);
  Pattern shifted = pattern;
  shifted.first = index;
  host_fill(element.bytes(), shifted);
  return decode<double>(pattern.dtype, element.data(), 0);
}

TEST(Pattern, SumsAreExactInTheirTypeForAnyNumberOfRanks) {
  EXPECT_TRUE(rc::check([](std::uint64_t noise) {
    const auto [dtype, limit] =
        *rc::gen::element(std::pair(Dtype::fp32, 1 << 24), std::pair(Dtype::fp16, 2048),
                          std::pair(Dtype::bf16, 256), std::pair(Dtype::int8, 127));
    const auto ranks = *rc::gen::element(1U, 2U, 3U, 7U, 8U, 100U, 129U, 1000U, 32768U);
    const ExactSum terms(dtype, ranks, scramble(noise));
    double total = 0;
    for (std::uint32_t rank = 0; rank < ranks; ++rank) {
      // In a small group every rank matters to every element.
      RC_ASSERT(terms.summand(rank) >= (ranks <= 32 ? 1 : 0));
      total += terms.summand(rank);
    }
    RC_ASSERT(total == terms.total());
    RC_ASSERT(total <= limit);
  }));
}

TEST(Pattern, KnownEncodings) {
  EXPECT_EQ(encode(Dtype::fp16, -2.5F), 0xc100);
  EXPECT_EQ(encode(Dtype::fp16, 2048), 0x6800);
  EXPECT_EQ(encode(Dtype::bf16, 1.5F), 0x3fc0);
  EXPECT_EQ(encode(Dtype::fp8, 3.5F), 0x46);
  EXPECT_EQ(decode_minifloat(0x0001, 5, 10), std::ldexp(1.0F, -24));
  EXPECT_TRUE(std::isnan(decode_minifloat(0xffff, 5, 10)));
}

TEST(Pattern, GemmInputsHaveMeanZeroAndDeviationNearOne) {
  for (const Dtype dtype :
       {Dtype::fp64, Dtype::fp32, Dtype::tf32, Dtype::fp16, Dtype::bf16, Dtype::fp8}) {
    constexpr int kCount = 4000;
    double sum = 0;
    double squares = 0;
    for (int i = 0; i < kCount; ++i) {
      const double value = value_at({.kind = PatternKind::normal, .dtype = dtype, .seed = 7}, i);
      sum += value;
      squares += value * value;
    }
    EXPECT_NEAR(sum / kCount, 0, 0.05);
    EXPECT_NEAR(std::sqrt(squares / kCount), 1, 0.07);
  }
}

TEST(Pattern, TheSequencesSumHasAClosedForm) {
  std::uint64_t sum = 0;
  for (std::uint64_t count = 0; count < 100; sum += sequence_word(99, count++)) {
    EXPECT_EQ(sequence_sum(99, count), sum);
  }
}

TEST(Pattern, PoisonIsWrongEverywhereAndOneBitIsLocated) {
  const Buffer buffer = allocate_host(4096);
  for (unsigned kind = 0; kind < kPatternKinds; ++kind) {
    const Pattern pattern{
        .kind = static_cast<PatternKind>(kind), .dtype = Dtype::bf16, .seed = 3, .ranks = 4};
    host_fill(buffer.bytes(), pattern.inverse());
    EXPECT_EQ(host_compare(buffer.bytes(), pattern).count, 2048);
    EXPECT_EQ(host_compare(buffer.bytes(), pattern.inverse(), Scan::invert_descending).count, 0);
    buffer.bytes()[101] ^= std::byte{1};
    EXPECT_THAT(host_compare(buffer.bytes(), pattern).offsets, ElementsAre(100));
  }
}

TEST(GemmTolerance, IsSmallBesideATypicalOutput) {
  const double typical = std::sqrt(8192.0);
  EXPECT_LT(gemm_tolerance(Dtype::bf16, 8192).absolute / typical, 0.002);
  EXPECT_LT(gemm_tolerance(Dtype::fp64, 8192).absolute / typical, 1e-11);
  EXPECT_LT(gemm_tolerance(Dtype::fp8, 8192).absolute / typical, 0.26);
  EXPECT_EQ(gemm_tolerance(Dtype::int8, 8192).absolute, 0);
}

}  // namespace
}  // namespace fabricbench
