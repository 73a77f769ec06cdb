// The words are those of release 5a2d88e. end_to_end/older_store_test.cc has a whole store.
#include "controller/store/format_2_text.h"

#include <gtest/gtest.h>

#include "domain/part_identity.h"
#include "domain/setting.h"

namespace fabricbench {
namespace {

TEST(Format2, EveryKindOfIdentityGetsItsKeyAndReadsAsBefore) {
  for (const auto& [text, part, key] : {
           std::tuple("GPU-1f0c-77", "n1/gpu3", "1/GPU-1f0c-77"),
           {"0c42:a103:0065:1e2a:2", "n1/mlx5_0:2", "2/2/0c42:a103:0065:1e2a"},
           {"02:77:00:00:00:01", "n1/gpu0", "2/0/02:77:00:00:00:01"},
           {"nic n1/mlx5_0:1", "n1/mlx5_0:1", "3/3/n1/mlx5_0:1"},
           {"gpu_link n1/gpu0-gpu1", "n1/gpu0-gpu1", "3/2/n1/gpu0-gpu1"},
           {"config unnamed nodes", "unnamed nodes", "3/9/unnamed nodes"},
           {"config fleet/gemm", "fleet/gemm", "3/9/fleet/gemm"},
           {"node fleet", "fleet", "3/4/fleet"},
           {"fleet NVIDIA H200", "fleet/gemm", "4/NVIDIA H200"},
       }) {
    const pb::PartIdentity identity = format_2::parse_identity(text, part);
    EXPECT_EQ(key_of(identity), key);
    EXPECT_EQ(describe(identity), text);
  }
}

TEST(Format2, ChecksWithoutParametersAreParsedAndNothingElseIs) {
  for (const Check& check : {telemetry_check("mlx5_0:1"), gpu_count_check(8), rail_count_check(4),
                             drift_check("unnamed nodes", "gemm", "tflops")}) {
    EXPECT_EQ(format_2::parse_check(describe(*check)), check) << describe(*check);
  }
  for (const char* text : {"", "a count of GPUs or more", "a count of -1 GPUs or more",
                           "gemm against its history", "gemm with cuda"}) {
    EXPECT_EQ(format_2::parse_check(text), std::nullopt) << text;
  }
}

TEST(Format2, WordsEveryTypeOfParameterAsThatReleaseDid) {
  pb::Setting setting;
  Params& params = *setting.mutable_params();
  params["size_bytes"] = integer_value(4 << 20);
  params["requested_size_bytes"] = integer_value(1000);
  params["batch"] = integer_value(1024);
  params["duration_s"] = number_value(90);
  params["deadline_s"] = number_value(0.25);
  params["coverage_percent"] = number_value(99.5);
  params["in_place"] = flag_value(false);
  params["link"] = text_value("nvlink");
  setting.set_peer_device("gpu1");
  setting.set_ranks(16);
  setting.set_algorithm("ring");
  const char* text =
      "batch=1024 coverage=99.5% deadline=250ms duration=1m30s in_place=false link=nvlink "
      "requested_size=1000 size=4M to gpu1 ranks=16 algorithm=ring";
  EXPECT_EQ(format_2::setting_text(setting), text);
  EXPECT_EQ(describe(setting), text);
}

}  // namespace
}  // namespace fabricbench
