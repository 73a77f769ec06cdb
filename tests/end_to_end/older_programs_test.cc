// Agents and clients of release 5a2d88e, with this controller.
#include <fmt/format.h>

#include <csignal>

#include "common/text.h"
#include "tests/support/infiniband_node.h"

namespace fabricbench {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class OlderPrograms : public ProgramTest {
 protected:
  void SetUp() override {
    const auto folder = environment_variable("FABRICBENCH_OLDER_BUILD");
    if (!folder) {
      GTEST_SKIP()
          << "FABRICBENCH_OLDER_BUILD does not name the build directory of release 5a2d88e";
    }
    older_build = *folder;
    ASSERT_TRUE(fs::exists(older_build / "bin/fabricbench")) << older_build;
    start_controller();
  }

  Process& start_older(const std::string& arguments, const Variables& variables = {}) {
    std::vector<std::string> command = words(arguments + client());
    command.insert(command.begin(), older_build / "bin/fabricbench");
    return start_command(command, variables);
  }

  Json older_json(const std::string& arguments, int exit_code) {
    const Finished finished = start_older(arguments + " --format json").wait();
    EXPECT_EQ(finished.exit_code, exit_code) << arguments << "\n" << finished.err;
    return Json::parse(finished.out, nullptr, false);
  }

  bool both_emulate_gpus() const {
    return can_emulate_gpus() && fs::exists(older_build / "tests/emulated/libnvidia-ml.so.1");
  }

  void start_older_gpu_node(int id, const Json& gpus = {Json::object(), Json::object()}) {
    const std::string name = fmt::format("g{}", id);
    EmulatedNode node = emulate_infiniband_node(path(name), id, gpus);
    const std::string programs = older_build / "tests/emulated";
    node.variables["LD_LIBRARY_PATH"] = programs;
    start_older(fmt::format("agent --name {} --backend auto --worker-dir {} --host-root {}", name,
                            programs, node.root.string()),
                node.variables);
  }

  // Every task ended well, and has results.
  static void expect_all_measured(const Json& result) {
    EXPECT_THAT(faults_in(result), IsEmpty());
    EXPECT_FALSE(result["tasks"].empty());
    for (const Json& task : result["tasks"]) {
      EXPECT_EQ(task["status"], "ok") << task["benchmark"] << ": " << task.value("reason", "");
      EXPECT_FALSE(task["points"].empty()) << task["benchmark"];
    }
  }

  Json run_job(const std::string& yaml) {
    write_text(path("job.yaml"), yaml);
    return run("run --format json " + path("job.yaml").string() + client()).json();
  }

  fs::path older_build;
};

TEST_F(OlderPrograms, AnAgentRunsBenchmarksAloneAndWithANewerOne) {
  start_older("agent --name old --backend cpu");
  start_agent("new");
  wait_for_nodes(2);
  expect_all_measured(run_job(R"(
benchmarks:
  - {name: gemm, params: {shape: 64, iterations: 3}}
  - {name: memory_bandwidth, params: {size: 1M, iterations: 3}}
  - {name: memory_test, params: {size: 1M}}
  - {name: burn, params: {shape: 64, duration: 1s}}
  - {name: all_reduce, params: {size: [1K, 64K], iterations: 3}}
  - {name: alltoall, params: {size: 64K, iterations: 3}}
  - {name: fabric_probe, params: {size: 64K, iterations: 3}}
)"));
}

TEST_F(OlderPrograms, GpuAgentsRunBenchmarksAndADiagnosisNamesTheirSlowRail) {
  if (!both_emulate_gpus()) {
    GTEST_SKIP() << kCannotEmulate;
  }
  for (const int id : {1, 2, 4}) {
    start_older_gpu_node(id);
  }
  start_older_gpu_node(3, {Json::object(), {{"slowness", 2}}});
  wait_for_nodes(4);
  expect_all_measured(run_job(R"(
nodes: g[1-2]
benchmarks:
  - {name: gemm, params: {shape: 32, iterations: 3, sustain: 0s}}
  - {name: memory_test, params: {size: 1M}}
  - {name: gpu_copy, params: {size: 64K, iterations: 2}}
  - {name: host_transfer, params: {size: 64K, iterations: 2}}
  - {name: all_reduce, params: {size: 16K, iterations: 2}}
)"));
  EXPECT_THAT(
      faults_in(run_job("benchmarks: [{name: fabric_probe, params: {size: 16K, iterations: 2}}]")),
      ElementsAre("nic g3/mlx5_1:1"));
}

TEST_F(OlderPrograms, AnAgentsWrongDataIsAFaultAndItsDeathIsNone) {
  Process& faulty = start_older(
      "agent --name old --backend cpu --worker-dir " + (older_build / "tests/faulty").string(),
      {{"FAULT", "flip gemm 0"}});
  wait_for_nodes(1);
  EXPECT_EQ(run_job("benchmarks: [{name: gemm, params: {shape: 64, iterations: 3}}]")["verdict"],
            "fail");

  const std::string id =
      submit("memory_bandwidth --set size=1M --set budget=60s --set precision=0");
  ASSERT_TRUE(eventually([&] { return !workers().empty(); }));
  faulty.signal(SIGTERM);
  faulty.wait();
  run("cancel " + id + client());
  EXPECT_THAT(faults_in(run("show --wait --format json " + id + client()).json()), IsEmpty());
}

TEST_F(OlderPrograms, AClientRunsJobsAndReadsTheHistory) {
  start_agent("n1");
  wait_for_nodes(1);
  write_text(path("job.yaml"),
             "{track_drift: true, benchmarks: [{name: gemm, params: {shape: 64, dtype: fp32, "
             "iterations: 3}, thresholds: [{metric: tflops, min: 1e9}]}]}");
  EXPECT_EQ(older_json("run " + path("job.yaml").string(), 1)["verdict"], "degraded");
  const Json history = older_json("history n1", 0);
  EXPECT_THAT(history["faults"][0]["identity"], ::testing::StartsWith("node n1"));
  EXPECT_EQ(history["faults"][0]["checks"][0], "gemm with cpu");
  EXPECT_THAT(history["trends"][0]["series"][0]["conditions"], HasSubstr("shape=64x64x64"));
  for (const char* command : {"nodes", "runs", "history", "audit", "baseline add 1",
                              "schedule add s quick --cron @yearly", "schedule list"}) {
    EXPECT_TRUE(older_json(command, 0).is_object()) << command;
  }
  EXPECT_EQ(older_json("rerun 1", 1)["findings"][0]["state"], "ongoing");
  EXPECT_THAT(start_older("show 2").wait().out, HasSubstr("tflops"));
}

}  // namespace
}  // namespace fabricbench
