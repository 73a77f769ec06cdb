#include "domain/collectives.h"

#include <gtest/gtest.h>

namespace fabricbench {
namespace {

TEST(Collectives, BusFactors) {
  EXPECT_EQ(bus_factor(Collective::all_reduce, 8), 1.75);
  for (const auto collective :
       {Collective::all_gather, Collective::reduce_scatter, Collective::alltoall}) {
    EXPECT_EQ(bus_factor(collective, 8), 0.875);
  }
  for (const auto collective : {Collective::broadcast, Collective::reduce, Collective::sendrecv}) {
    EXPECT_EQ(bus_factor(collective, 8), 1);
  }
}

TEST(Collectives, EachIsFoundByItsName) {
  EXPECT_EQ(find_collective("all_reduce"), Collective::all_reduce);
  EXPECT_EQ(find_collective("all_gather"), Collective::all_gather);
  EXPECT_EQ(find_collective("reduce_scatter"), Collective::reduce_scatter);
  EXPECT_EQ(find_collective("broadcast"), Collective::broadcast);
  EXPECT_EQ(find_collective("reduce"), Collective::reduce);
  EXPECT_EQ(find_collective("alltoall"), Collective::alltoall);
  EXPECT_EQ(find_collective("sendrecv"), Collective::sendrecv);
  EXPECT_EQ(find_collective("gemm"), std::nullopt);
}

TEST(Collectives, GatherIsKnownOnlyAsOneOfNcclTests) {
  EXPECT_EQ(find_collective("gather"), std::nullopt);
  const CollectiveTraits* gather = find_nccl_tests_collective("gather");
  ASSERT_NE(gather, nullptr);
  EXPECT_EQ(bus_factor(*gather, 4), 0.75);
}

TEST(Collectives, TypesKeepTheirSizesUnderEitherName) {
  for (const Dtype dtype : {Dtype::fp64, Dtype::fp32, Dtype::fp16, Dtype::bf16, Dtype::int8}) {
    const std::string theirs = to_nccl_tests_type(dtype_name(dtype));
    EXPECT_EQ(from_nccl_tests_type(theirs), dtype_name(dtype));
    EXPECT_EQ(nccl_tests_type_bytes(theirs), element_bytes(dtype));
  }
  EXPECT_EQ(to_nccl_tests_type("fp16"), "half");
  EXPECT_EQ(from_nccl_tests_type("uint64"), "uint64");
  EXPECT_EQ(nccl_tests_type_bytes("uint64"), 8);
  EXPECT_EQ(nccl_tests_type_bytes("quad"), std::nullopt);
}

}  // namespace
}  // namespace fabricbench
