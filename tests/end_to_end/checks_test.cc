// Every benchmark's check can fail, and a worker that misbehaves is named and cleaned up.
#include <fmt/format.h>

#include "tests/support/programs.h"

namespace fabricbench {
namespace {

std::string faulty_cpu() {
  return " --backend cpu --worker-dir " + (build_directory() / "tests/faulty").string();
}

struct Damage {
  std::string name;
  std::string job;
  std::string fault;
  // The rank that must be named.
  int rank = 0;
};

std::vector<Damage> cpu_damages() {
  std::vector<Damage> damages = {
      {"gemm_fp32", "gemm --set shape=100x67x33", "flip gemm 0"},
      {"gemm_fp64", "gemm --set shape=64 --set dtype=fp64", "flip gemm 0"},
      {"gemm_undone", "gemm --set shape=64", "skip gemm 0"},
      {"gemm_shapes", "gemm_shapes --set shape=64", "flip gemm 0"},
      {"memory_latency", "memory_latency --set size=64K", "skip chase 0"},
      {"storage_write", "storage --set access=sequential_write --set size=1M --set direct=false",
       "flip fill 0"},
      {"storage_read", "storage --set access=random_read --set size=1M --set direct=false",
       "flip fill 0"}};
  for (const char* operation : {"read", "write", "copy", "triad"}) {
    const std::string job =
        fmt::format("memory_bandwidth --set size=64M --set operation={}", operation);
    damages.push_back({fmt::format("memory_{}", operation), job, "flip stream 0"});
    damages.push_back({fmt::format("memory_{}_undone", operation), job, "skip stream 0"});
  }
  for (const std::string name : {"all_reduce", "all_gather", "reduce_scatter", "broadcast",
                                 "reduce", "alltoall", "sendrecv"}) {
    const std::string job = name + " --local-agents 3 --set size=6K";
    const int rank = name == "reduce" ? 0 : 2;
    damages.push_back({name, job, fmt::format("flip collective {}", rank), rank});
    damages.push_back({name + "_undone", job, "skip collective all", 0});
  }
  damages.push_back({"all_reduce_in_place", "all_reduce --set size=4K --set in_place=true",
                     "flip collective 1", 1});
  damages.push_back({"broadcast_in_place_undone", "broadcast --set size=4K --set in_place=true",
                     "skip collective all", 1});
  return damages;
}

class DamagedOutput : public ProgramTest, public ::testing::WithParamInterface<Damage> {};

TEST_P(DamagedOutput, FailsTheRunAndNamesTheRank) {
  const Json result = run_json(fmt::format("run {} --set iterations=2 --storage-dir {} {}",
                                           GetParam().job, path("tmp").string(), faulty_cpu()),
                               1, {{"FAULT", GetParam().fault}});
  const std::string rank = fmt::format("rank {} ", GetParam().rank);
  EXPECT_EQ(result["verdict"], "fail");
  EXPECT_EQ(result["tasks"][0]["status"], "failed");
  EXPECT_THAT(result["tasks"][0]["reason"], HasSubstr(rank));
  EXPECT_GT(result["tasks"][0]["points"][0]["wrong"], 0);
  EXPECT_THAT(result["findings"][0]["summary"], HasSubstr(rank));
}

INSTANTIATE_TEST_SUITE_P(Cpu, DamagedOutput, ::testing::ValuesIn(cpu_damages()),
                         [](const auto& test) { return test.param.name; });

using FaultyWorker = ProgramTest;

TEST_F(FaultyWorker, AProbeThatDeliversWrongDataFailsTheRun) {
  for (const char* fault : {"flip collective 1", "skip collective all"}) {
    const Json result = run_json(
        "run fabric --local-agents 2 --set size=4K --set iterations=2 --set direction=forward" +
            faulty_cpu(),
        1, {{"FAULT", fault}});
    EXPECT_EQ(result["verdict"], "fail");
    EXPECT_GT(result["tasks"][0]["points"][0]["wrong"], 0);
  }
}

TEST_F(FaultyWorker, OneWrongBitInOneSampleOfOneSizeFailsTheRun) {
  // Calls this slow are one to a sample.
  const Json result = run_json("run all_reduce --set size=32M,1K --set iterations=8" + faulty_cpu(),
                               1, {{"FAULT", "nudge collective 1"}});
  const Json& points = result["tasks"][0]["points"];
  EXPECT_EQ(points[0]["wrong"], 1);
  EXPECT_EQ(points[0]["wrong_data"][0]["rank"], 1);
  EXPECT_EQ(points[1]["wrong"], 0);
}

TEST_F(FaultyWorker, BurnCatchesOneLowBitInOneProduct) {
  write_text(path("burn.yaml"),
             "benchmarks: [{name: burn, params: {shape: 256, duration: 400ms}}]");
  const Json result =
      run_json("run " + path("burn.yaml").string() + faulty_cpu(), 1, {{"FAULT", "nudge gemm 0"}});
  const Json& point = result["tasks"][0]["points"][0];
  EXPECT_EQ(point["wrong"], 1);
  EXPECT_EQ(point["metrics"]["compared_count"], point["sampling"]["samples"]);
}

TEST_F(FaultyWorker, MemoryTestGivesTheFailingAddress) {
  const Json result =
      run_json("run memory_test --set size=1M" + faulty_cpu(), 1, {{"FAULT", "flip fill 0"}});
  const Json& point = result["tasks"][0]["points"][0];
  EXPECT_EQ(point["metrics"]["tested_bytes"], 1 << 20);
  EXPECT_EQ(point["wrong"], 4);  // Once in each of the four patterns.
  ASSERT_EQ(point["wrong_data"][0]["locations"].size(), 1);
  EXPECT_THAT(point["wrong_data"][0]["locations"][0], HasSubstr("address 0x"));
}

TEST_F(FaultyWorker, ACrashIsNamedWithItsOutputAndTheOthersAreReleased) {
  const Json result = run_json("run all_reduce --local-agents 3" + faulty_cpu(), 3,
                               {{"FAULT", "crash collective 1"}});
  const Json& task = result["tasks"][0];
  EXPECT_EQ(task["status"], "failed");
  EXPECT_THAT(task["reason"], HasSubstr("rank 1 (local2/host): the worker was killed by signal 6"));
  EXPECT_THAT(task["rank_details"][1]["output_tail"], HasSubstr("last words"));
  EXPECT_TRUE(task["points"].empty());
  EXPECT_TRUE(workers().empty());
}

TEST_F(FaultyWorker, AHangEndsAtTheDeadlineWithItsPhase) {
  const Json result =
      run_json("run all_reduce --local-agents 2 --set size=1K --set timeout=4s" + faulty_cpu(), 3,
               {{"FAULT", "hang collective 1"}});
  EXPECT_EQ(result["tasks"][0]["status"], "timeout");
  EXPECT_THAT(result["tasks"][0]["reason"], HasSubstr("while measuring"));
  EXPECT_TRUE(result["findings"].empty());
  EXPECT_TRUE(workers().empty());
}

TEST_F(FaultyWorker, ARankMissingFromTheRendezvousIsNamed) {
  const Json result =
      run_json("run all_reduce --local-agents 3 --set start_timeout=3s" + faulty_cpu(), 3,
               {{"FAULT", "hang open 2"}});
  EXPECT_THAT(result["tasks"][0]["reason"],
              ::testing::StartsWith("rank 2 (local3/host) never reached the rendezvous"));
}

TEST_F(FaultyWorker, ACommunicatorWithTooFewRanksFails) {
  const Json result =
      run_json("run all_reduce --local-agents 2" + faulty_cpu(), 3, {{"FAULT", "alone"}});
  EXPECT_THAT(result["tasks"][0]["reason"], HasSubstr("of 1, but it should be"));
}

TEST_F(FaultyWorker, TheSlowestRankSetsTheTimeAndIsVisible) {
  // The root of a small broadcast does not wait for its receivers.
  const Json result =
      run_json("run broadcast --local-agents 2 --set size=1K --set iterations=3" + faulty_cpu(), 0,
               {{"FAULT", "slow collective 1"}});
  const Json& point = result["tasks"][0]["points"][0];
  EXPECT_EQ(point["slowest_rank"], 1);
  EXPECT_GE(point["metrics"]["time_us"], 100'000);
  EXPECT_EQ(point["metrics"]["time_us"], point["rank_times_us"][1]);
  EXPECT_LT(point["metrics"]["mean_rank_time_us"], point["metrics"]["time_us"]);
}

}  // namespace
}  // namespace fabricbench
