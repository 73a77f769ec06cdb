#include "kernels/benchmarks/collective_layout.h"

#include <gtest/gtest.h>

namespace fabricbench {
namespace {

TEST(CollectiveLayout, SharesRoundDownToSixteenBytes) {
  const CollectiveLayout gather = lay_out(
      {.collective = Collective::all_gather, .requested_bytes = 1000, .rank = 2, .ranks = 3});
  EXPECT_EQ(gather.count, 80);
  EXPECT_EQ(gather.size_bytes, 960);
  EXPECT_EQ(gather.send_bytes, 320);
  EXPECT_EQ(gather.send_offset, 640);
  EXPECT_EQ(
      lay_out({.collective = Collective::reduce_scatter, .requested_bytes = 64, .ranks = 8}).count,
      0);
  EXPECT_EQ(
      lay_out({.collective = Collective::all_reduce, .requested_bytes = 10, .ranks = 8}).size_bytes,
      8);
}

}  // namespace
}  // namespace fabricbench
