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

TEST(CollectiveLayout, BusFactors) {
  EXPECT_EQ(bus_factor(Collective::all_reduce, 8), 1.75);
  for (const auto collective :
       {Collective::all_gather, Collective::reduce_scatter, Collective::alltoall}) {
    EXPECT_EQ(bus_factor(collective, 8), 0.875);
  }
  for (const auto collective : {Collective::broadcast, Collective::reduce, Collective::sendrecv}) {
    EXPECT_EQ(bus_factor(collective, 8), 1);
  }
}

}  // namespace
}  // namespace fabricbench
