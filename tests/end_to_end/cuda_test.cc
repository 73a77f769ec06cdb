// The CUDA backend: on the emulated GPU everywhere, and on a real one under the label `gpu`.
#include <fmt/format.h>

#include <csignal>
#include <fstream>
#include <ranges>
#include <sstream>

#include "common/text.h"
#include "tests/support/emulated_node.h"

namespace fabricbench {
namespace {

class Cuda : public ProgramTest, public ::testing::WithParamInterface<bool> {
 protected:
  static bool is_real() { return GetParam(); }

  void SetUp() override {
    if (!is_real()) {
      if (!can_emulate_gpus()) {
        GTEST_SKIP() << kCannotEmulate;
      }
      node_ = emulate_node(path("node"), 1);
      return;
    }
    const Json inventory = run_json("nodes", 0)["nodes"][0]["inventory"];
    if (inventory["backend"] != "cuda") {
      GTEST_SKIP() << "this machine has no NVIDIA GPU";
    }
    ASSERT_FALSE(inventory["gpus"].empty()) << inventory["backend_problems"];
    node_.options = " --gpus " + inventory["gpus"][0]["uuid"].get<std::string>();
  }

  // `real` and `emulated` are the sizes that suit each.
  Json measure(const std::string& job, const std::string& real, const std::string& emulated,
               const std::string& fault = "") {
    Variables variables = node_.variables;
    variables["FAULT"] = fault;
    const std::string workers =
        is_real() && !fault.empty()
            ? " --worker-dir " + (build_directory() / "tests/faulty").string()
            : "";
    const Json result = run_json(
        fmt::format("run {} {} {} {}", job, is_real() ? real : emulated, node_.options, workers),
        fault.empty() ? 0 : 1, variables);
    EXPECT_FALSE(result["tasks"].empty());
    for (const Json& task : result["tasks"]) {
      EXPECT_EQ(task["backend"], "cuda");
      EXPECT_FALSE(task["points"].empty());
      for (const Json& point : task["points"]) {
        EXPECT_EQ(point["wrong"] > 0, !fault.empty()) << task["benchmark"] << point["params"];
      }
    }
    return result;
  }

  void run_every_collective(int agents) {
    write_text(path("job.yaml"), R"(benchmarks:
- {name: all_reduce, params: {dtype: [fp32, fp64, fp16, bf16, int8], in_place: [false, true]}}
- {name: all_gather, params: {in_place: [false, true]}}
- {name: reduce_scatter, params: {in_place: [false, true]}}
- {name: broadcast, params: {in_place: [false, true], root: 1}}
- {name: reduce, params: {in_place: [false, true], root: 1}}
- alltoall
- sendrecv)");
    const Json result = measure(fmt::format("{} --local-agents {} --share-gpu --set iterations=2",
                                            path("job.yaml").string(), agents),
                                "--set size=1000,4M", "--set size=1000,20K");
    ASSERT_EQ(result["tasks"].size(), 7);
    for (const Json& task : result["tasks"]) {
      EXPECT_EQ(task["ranks"], agents);
      EXPECT_EQ(task["shared_device"], true);
      EXPECT_TRUE(task["rank_details"][0]["conditions"].contains("network"));
      EXPECT_TRUE(task["rank_details"][0]["conditions"].contains("interface"));
    }
  }

  // Sends `signal` to one of three ranks once their all-reduce is under way.
  Json strike_a_rank(int signal, const std::string& timeout) {
    Process& running = start(
        fmt::format("run all_reduce --local-agents 3 --share-gpu --format json --set size=16K "
                    "--set iterations=100000000 --set timeout={} {}",
                    timeout, node_.options),
        node_.variables);
    EXPECT_TRUE(eventually([&] { return connected_ranks() == 3; })) << running.err();
    for (const pid_t worker : workers() | std::views::take(1)) {
      ::kill(worker, signal);
    }
    const Finished finished = running.wait();
    EXPECT_EQ(finished.exit_code, 3) << finished.out << finished.err;
    EXPECT_THAT(faults_in(finished.json()), ::testing::IsEmpty());
    EXPECT_TRUE(eventually([&] { return workers().empty(); }));
    // The GPU is as good as before.
    measure("all_reduce --local-agents 2 --share-gpu --set size=16K --set iterations=2", "", "");
    return finished.json()["tasks"][0];
  }

 private:
  std::ptrdiff_t connected_ranks() const {
    // NCCL logs a rank's channels when its first collective connects them.
    const std::string sign = is_real() ? " via " : "Using network";
    return std::ranges::count_if(workers(), [&](pid_t worker) {
      std::ifstream variables(fmt::format("/proc/{}/environ", worker));
      std::string variable;
      while (std::getline(variables, variable, '\0') && !variable.starts_with("NCCL_DEBUG_FILE=")) {
      }
      std::ostringstream logged;
      logged << std::ifstream(split(variable, "=").back()).rdbuf();
      return logged.str().find(sign) != std::string::npos;
    });
  }

  EmulatedNode node_;
};

TEST_P(Cuda, GemmInEveryTypeAndARaggedShape) {
  const Json result =
      measure("gemm --set dtype=fp64,fp32,tf32,fp16,bf16,int8 --set sustain=0s --set iterations=3",
              "--set shape=8192,1000x500x252", "--set shape=64,68x130x20");
  EXPECT_EQ(result["tasks"][0]["points"].size(), 12);
  const Json& point = result["tasks"][0]["points"][0];
  const double side = is_real() ? 8192 : 64;
  EXPECT_DOUBLE_EQ(point["metrics"]["tflops"],
                   2 * side * side * side / point["metrics"]["time_us"].get<double>() / 1e6);
  EXPECT_FALSE(point["metrics"].contains("sustained_tflops"));
}

TEST_P(Cuda, GemmInFp8AndSustained) {
  // Optional, since Ampere has no fp8.
  write_text(path("job.yaml"),
             "benchmarks: [{name: gemm, optional: true, params: {dtype: [bf16, fp8]}}]");
  const Json result = measure(path("job.yaml"), "", "--set shape=64 --set sustain=200ms");
  for (const Json& point : result["tasks"][0]["points"]) {
    EXPECT_GT(point["metrics"]["sustained_tflops"], 0);
  }
}

TEST_P(Cuda, MemoryBandwidthAndLatency) {
  EXPECT_EQ(measure("memory_bandwidth", "--set size=1M,4G",
                    "--set size=16K --set iterations=1")["tasks"][0]["points"]
                .size(),
            is_real() ? 8 : 4);
  EXPECT_GT(measure("memory_latency", "",
                    "--set size=64K")["tasks"][0]["points"][0]["metrics"]["latency_ns"],
            0);
}

TEST_P(Cuda, MemoryTestCoversNineTenthsOfFreeMemory) {
  EXPECT_GE(measure("memory_test", "", "")["tasks"][0]["points"][0]["metrics"]["covered_percent"],
            90);
}

TEST_P(Cuda, TransfersLaunchesAndBurn) {
  EXPECT_EQ(
      measure("host_transfer --set budget=50ms", "", "--set size=64K")["tasks"][0]["points"].size(),
      12);
  EXPECT_EQ(measure("launch_latency", "", "")["tasks"][0]["points"].size(), 2);
  EXPECT_GT(measure("burn", "--set duration=5s",
                    "--set duration=200ms --set shape=64")["tasks"][0]["points"][0]["metrics"]
                                                          ["compared_count"],
            2);
}

TEST_P(Cuda, EveryCollectiveAcrossTwoAgents) { run_every_collective(2); }
TEST_P(Cuda, EveryCollectiveAcrossFourAgents) { run_every_collective(4); }

TEST_P(Cuda, FabricProbeMeasuresBothDirectionsAndTheHostLinks) {
  const Json result = measure("fabric --local-agents 2 --share-gpu", "--set size=64M",
                              "--set size=16K --set iterations=2");
  const Json& points = result["tasks"][0]["points"];
  EXPECT_GT(points[0]["metrics"]["latency_us"], 0);
  for (const int direction : {1, 2}) {
    EXPECT_GT(points[direction]["metrics"]["bandwidth_gb_per_s"], 0);
    EXPECT_GT(points[direction]["metrics"]["sender_host_gb_per_s"], 0);
  }
}

TEST_P(Cuda, TrainingAcrossTwoAgentsAndInference) {
  const std::string small =
      "--set layers=2 --set hidden=32 --set heads=4 --set ffn=64 --set iterations=2";
  for (const char* layout : {"tensor_parallel=1,2", "experts=true"}) {
    const Json result =
        measure(fmt::format("train_step --local-agents 2 --share-gpu --set {}", layout),
                "--set layers=4 --set duration=2s", small + " --set sequence=8 --set bucket=64K");
    EXPECT_EQ(result["tasks"][0]["ranks"], 2);
    EXPECT_GT(result["tasks"][0]["points"][0]["metrics"]["tokens_per_s"], 0);
  }
  EXPECT_GT(
      measure(
          "inference_step", "--set duration=300ms",
          small +
              " --set context=8 --set batch=2")["tasks"][0]["points"][0]["metrics"]["per_token_us"],
      0);
}

TEST_P(Cuda, ARankThatIsKilledEndsItsCollectiveAndBlamesNoPart) {
  const Json task = strike_a_rank(SIGKILL, "2m");
  EXPECT_EQ(task["status"], "failed");
  EXPECT_THAT(task["reason"], HasSubstr("signal 9"));
}

TEST_P(Cuda, ARankThatFreezesEndsItsCollectiveAtTheDeadline) {
  EXPECT_EQ(strike_a_rank(SIGSTOP, is_real() ? "12s" : "5s")["status"], "timeout");
}

TEST_P(Cuda, EveryCheckCanFail) {
  const std::string once = " --set iterations=2";
  const std::string gemm =
      "gemm --set dtype=fp64,fp32,tf32,fp16,bf16,int8 --set sustain=0s --set shape=64" + once;
  measure(gemm, "", "", "flip gemm 0");
  measure(gemm, "", "", "skip gemm 0");
  measure("memory_bandwidth --set size=16K --set iterations=1", "", "", "flip stream 0");
  measure("memory_test --set size=1M", "", "", "flip fill 0");
  measure("host_transfer --set size=64K --set gpus=alone" + once, "", "", "flip copy 0");
  measure("launch_latency" + once, "", "", "skip chase 0");
  write_text(path("job.yaml"),
             "benchmarks: [all_reduce, all_gather, reduce_scatter, broadcast, reduce, alltoall, "
             "sendrecv]");
  measure(path("job.yaml").string() + " --local-agents 2 --share-gpu --set size=4K" + once, "", "",
          "flip collective 0");
}

INSTANTIATE_TEST_SUITE_P(EmulatedGpu, Cuda, ::testing::Values(false));
INSTANTIATE_TEST_SUITE_P(RealGpu, Cuda, ::testing::Values(true));

}  // namespace
}  // namespace fabricbench
