// Four agents on 400 Mbit/s links, in the network that support/shaped_fabric.sh builds.
#include <fmt/format.h>

#include "tests/support/programs.h"

namespace fabricbench {
namespace {

// 400 Mbit/s, of which TCP's payload is 1448 bytes in each frame of 1514.
constexpr double kWireGbPerS = 0.0478;

class ShapedFabric : public ProgramTest {
 protected:
  void SetUp() override {
    if (!environment_variable("SHAPED_FABRIC")) {
      GTEST_SKIP() << "run this under tests/support/shaped_fabric.sh";
    }
    start_controller("10.77.0.254:0");
    for (const std::string host : {"h1", "h2", "h3", "h4"}) {
      // Two name their interface, and two find it.
      start_agent(host, host <= "h2" ? "--interface eth0" : "", {}, "ip netns exec " + host);
    }
    wait_for_nodes(4);
  }
};

TEST_F(ShapedFabric, TwoNodeAllReduceMeasuresTheWire) {
  for (const char* pair : {"h[1-2]", "h[3-4]"}) {
    const Json task = run_json(
        fmt::format("run all_reduce --set size=4M --nodes {} {}", pair, client()), 0)["tasks"][0];
    EXPECT_NEAR(task["points"][0]["metrics"]["busbw_gb_per_s"], kWireGbPerS, 0.05 * kWireGbPerS);
    EXPECT_EQ(task["rank_details"][0]["conditions"]["interface"], "eth0");
    std::cout << pair << " busbw_gb_per_s: " << task["points"][0]["metrics"]["busbw_gb_per_s"]
              << '\n';
  }
}

TEST_F(ShapedFabric, JobsSubmittedAtOnceNeverShareANode) {
  std::vector<Process*> clients;
  for (const char* nodes : {"h[1-2]", "h[2-3]", "h[3-4]", "h[1-4]"}) {
    clients.push_back(&start(
        fmt::format("run all_reduce --set size=1M --format json --nodes {} {}", nodes, client())));
  }
  std::map<std::string, std::map<std::int64_t, std::int64_t>> leases_by_node;
  for (Process* process : clients) {
    const Finished finished = process->wait();
    ASSERT_EQ(finished.exit_code, 0) << finished.err;
    const Json result = finished.json();
    for (const Json& node : result["tasks"][0]["nodes"]) {
      EXPECT_TRUE(leases_by_node[node]
                      .emplace(result["started_unix_ms"], result["finished_unix_ms"])
                      .second);
    }
  }
  for (const auto& [node, leases] : leases_by_node) {
    EXPECT_GE(leases.size(), 2);
    std::int64_t free_from = 0;
    for (const auto& [start, end] : leases) {
      EXPECT_GE(start, free_from) << node;
      free_from = end;
    }
  }
}

TEST_F(ShapedFabric, TrainingWaitsForTheAllReduceAndFeelsASlowLink) {
  const auto metrics_of = [&](const std::string& job) {
    return run_json("run " + job + " --nodes h[3-4]" + client(),
                    0)["tasks"][0]["points"][0]["metrics"];
  };
  // On two nodes, so that each rank has a core even on a small machine.
  const Json healthy = metrics_of("train_step");
  const double all_reduce_us = metrics_of("all_reduce --set size=4M")["time_us"].get<double>() *
                               healthy["gradient_bytes"].get<double>() / (4 << 20);
  // Of the four blocks, two are done before the first bucket is full. The other two hide some of
  // it.
  const double predicted_us = all_reduce_us - (healthy["backward_time_us"].get<double>() / 2);
  EXPECT_NEAR(healthy["exposed_communication_us"].get<double>() / predicted_us, 1, 0.15);
  const auto set_link = [&](const char* rate) {
    const std::string script = SOURCE_DIR "/tests/support/shaped_fabric.sh";
    start_command({script, "rate", "h3", "0", rate}).wait();
  };
  set_link("100mbit");
  const Json slowed = metrics_of("train_step --set iterations=1");
  set_link("400mbit");
  EXPECT_LT(slowed["tokens_per_s"], 0.8 * healthy["tokens_per_s"].get<double>());
  std::cout << fmt::format("exposed {} us, predicted {} us; {} tokens/s, and slowed {}\n",
                           healthy["exposed_communication_us"].dump(), predicted_us,
                           healthy["tokens_per_s"].dump(), slowed["tokens_per_s"].dump());
}

TEST_F(ShapedFabric, ScalingIsMeasuredAgainstTwoNodes) {
  const Json result = run_json("run scaling --set size=1M --set iterations=3" + client(), 0);
  EXPECT_EQ(result["tasks"][0]["nodes"].size(), 1);
  const Json& entry = result["scaling"][1];
  const auto busbw = [&](int task) {
    return result["tasks"][task]["points"][0]["metrics"]["busbw_gb_per_s"].get<double>();
  };
  EXPECT_EQ(entry["benchmark"], "all_reduce");
  EXPECT_EQ(entry["nodes"], 4);
  EXPECT_EQ(entry["baseline_nodes"], 2);
  EXPECT_DOUBLE_EQ(entry["efficiency"], busbw(2) / busbw(1));
  EXPECT_THAT(entry["denominator"], HasSubstr("busbw_gb_per_s on 2 nodes"));
}

}  // namespace
}  // namespace fabricbench
