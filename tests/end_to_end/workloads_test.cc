#include "common/text.h"
#include "tests/support/emulated_node.h"
#include "tests/support/programs.h"

namespace fabricbench {
namespace {

class Workloads : public ProgramTest {
 protected:
  static constexpr const char* kSmallModel =
      " --set layers=2 --set hidden=32 --set heads=4 --set kv_heads=2 --set ffn=64 --set "
      "iterations=2 ";

  Json train(const std::string& options, int exit_code, const Variables& variables = {}) {
    return run_json(
        fmt::format("run train_step {} --set sequence=8 --set bucket=64K {}", kSmallModel, options),
        exit_code, variables)["tasks"][0];
  }

  static std::string faulty() {
    return " --backend cpu --worker-dir " + (build_directory() / "tests/faulty").string();
  }
};

TEST_F(Workloads, GradientsMatchOneRankInEveryLayout) {
  for (const char* layout :
       {"", "--local-agents 3 --set ranks_per_node=2 --set tensor_parallel=1,2",
        "--local-agents 3 --set experts=true --set imbalance=0,150,1000",
        "--local-agents 2 --set scaling=strong --set batch=4 --set gated=true"}) {
    for (const Json& point :
         train(fmt::format("--backend cpu {}", layout), 0)["points"].get<std::vector<Json>>()) {
      EXPECT_EQ(point["wrong"], 0) << layout;
      EXPECT_GT(point["metrics"]["mfu_percent"], 0);
    }
  }
  const Json point = train("--backend cpu --local-agents 2", 0)["points"][0];
  EXPECT_NEAR(point["metrics"]["tokens_per_s"].get<double>() *
                  point["metrics"]["time_us"].get<double>() / 1e6,
              2 * 2 * 8, 1e-6);
  EXPECT_EQ(point["metrics"]["gradient_bytes"], 2 * 4 * 32 * (64 + 32 + 64 + 64));
  EXPECT_THAT(train("--backend cpu --local-agents 3 --set tensor_parallel=2", 3)["reason"],
              HasSubstr("must divide the ranks"));
}

TEST_F(Workloads, WrongGradientsFailAndAStragglerIsNamed) {
  for (const char* fault : {"flip collective 1", "skip matmul 1"}) {
    EXPECT_GT(train(faulty() + " --local-agents 2", 1, {{"FAULT", fault}})["points"][0]["wrong"], 0)
        << fault;
  }
  EXPECT_EQ(train(faulty() + " --local-agents 3", 0,
                  {{"FAULT", "drag matmul 2"}})["points"][0]["slowest_rank"],
            2);
}

TEST_F(Workloads, ScalingIsMeasuredFromOneNode) {
  const Json scaling = run_json(
      fmt::format("run training --backend cpu --local-agents 2 --set sequence=8 {}", kSmallModel),
      0)["scaling"];
  ASSERT_EQ(scaling.size(), 4);
  EXPECT_EQ(scaling[1]["params"]["scaling"], "weak");
  EXPECT_EQ(scaling[3]["params"]["scaling"], "strong");
  EXPECT_EQ(scaling[3]["baseline_nodes"], 1);
}

TEST_F(Workloads, DecodingAgreesWithPrefillAndGivesTheLargestBatch) {
  const std::string command =
      fmt::format("run inference_step {} --set context=9 --set batch=1,3 ", kSmallModel);
  const Json points =
      run_json(command + "--backend cpu --set objective=10s", 0)["tasks"][0]["points"];
  EXPECT_FALSE(points[0]["metrics"].contains("largest_batch_count"));
  EXPECT_EQ(points[1]["metrics"]["largest_batch_count"], 3);
  EXPECT_EQ(points[1]["metrics"]["cache_bytes"], 2 * 3 * 9 * 2 * 2 * 8 * 4);
  run_json(command + faulty(), 1, {{"FAULT", "skip matmul all"}});
}

TEST_F(Workloads, RunOnTheEmulatedGpu) {
  if (!can_emulate_gpus()) {
    GTEST_SKIP() << kCannotEmulate;
  }
  const EmulatedNode node = emulate_node(path("node"), 4);
  const Json metrics = train(node.options + " --set tensor_parallel=2 --set dtype=bf16,fp16,tf32",
                             0, node.variables)["points"][0]["metrics"];
  EXPECT_EQ(metrics["peak_tflops"], 989);
  train(node.options + " --set experts=true --set imbalance=50", 0, node.variables);
  run_json(fmt::format("run inference_step {} --set context=8 --set batch=2 {}", kSmallModel,
                       node.options),
           0, node.variables);
}

TEST_F(Workloads, TokensPerJouleCountEveryBoard) {
  if (!can_emulate_gpus()) {
    GTEST_SKIP() << kCannotEmulate;
  }
  const auto metrics_on = [&](int gpus) {
    const EmulatedNode node = emulate_node(path("node"), gpus);
    return run_json(
        "run train_step --set layers=1 --set hidden=16 --set heads=1 --set ffn=16 --set sequence=8 "
        "--set duration=1500ms" +
            node.options,
        0, node.variables)["tasks"][0]["points"][0]["metrics"];
  };
  const Json two = metrics_on(2);
  EXPECT_NEAR(two["power_w"].get<double>() / metrics_on(1)["power_w"].get<double>(), 2, 0.2);
  EXPECT_DOUBLE_EQ(two["tokens_per_j"],
                   two["tokens_per_s"].get<double>() / two["power_w"].get<double>());
}

}  // namespace
}  // namespace fabricbench
