// The fabric suite with eight real agents, in the network that support/shaped_fabric.sh builds.
#include <fmt/format.h>

#include <utility>

#include "common/text.h"
#include "tests/support/programs.h"

namespace fabricbench {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAre;

class ShapedFabricDiagnosis : public ProgramTest {
 protected:
  void SetUp() override {
    if (!environment_variable("SHAPED_FABRIC")) {
      GTEST_SKIP() << "run this under tests/support/shaped_fabric.sh";
    }
    write_text(path("topology.conf"),
               "SwitchName=leaf1 Nodes=h[1-4]\nSwitchName=leaf2 Nodes=h[5-8]\n"
               "SwitchName=spine Switches=leaf[1-2]\n");
  }

  void TearDown() override { mend(); }

  void start_cluster(const std::string& interfaces = "--interface eth0") {
    start_controller("10.77.0.254:0");
    for (int i = 1; i <= 8; ++i) {
      start_agent(fmt::format("h{}", i), interfaces, {}, fmt::format("ip netns exec h{}", i));
    }
    wait_for_nodes(8);
  }

  void slow_down(const std::string& link, int rail, int mbit_per_s) {
    const std::string shape =
        fmt::format(SOURCE_DIR "/tests/support/shaped_fabric.sh rate {} {} ", link, rail);
    execute(fmt::format("{}{}mbit", shape, mbit_per_s));
    repairs_.push_back(shape + (link == "uplink" ? "100gbit" : "400mbit"));
  }

  void cut(const std::string& port) {
    execute(fmt::format("ip link set {} nomaster", port));
    repairs_.push_back(
        fmt::format("ip link set {} master leaf{}_{}", port, port[4], port[6] <= '4' ? 1 : 2));
  }

  // "KIND PART" of each finding that counts.
  std::vector<std::string> diagnose(int exit_code, bool with_topology = true) {
    const std::string topology =
        with_topology ? " --topology " + path("topology.conf").string() : "";
    result_ = run_json("run fabric" + topology + client(), exit_code);
    EXPECT_LE(result_["rounds"], 7);
    std::cout << result_["rounds"] << " rounds in "
              << result_["finished_unix_ms"].get<std::int64_t>() -
                     result_["submitted_unix_ms"].get<std::int64_t>()
              << " ms\n";
    return faults_in(result_);
  }

  void expect_resolved_once_mended() {
    const Json part = result_["findings"][0]["part"];
    mend();
    EXPECT_THAT(diagnose(0), IsEmpty());
    ASSERT_EQ(result_["resolved"].size(), 1);
    EXPECT_EQ(result_["resolved"][0]["part"], part);
  }

  const Json& result() const { return result_; }

 private:
  void mend() {
    for (const std::string& command : std::exchange(repairs_, {})) {
      execute(command);
    }
  }

  void execute(const std::string& command) {
    const Finished finished = start_command(words(command)).wait();
    EXPECT_EQ(finished.exit_code, 0) << command << ": " << finished.err;
  }

  std::vector<std::string> repairs_;
  Json result_;
};

TEST_F(ShapedFabricDiagnosis, AHealthyFabricPassesWithEveryPartTested) {
  start_cluster();
  EXPECT_THAT(diagnose(0), IsEmpty());
  for (const char* parts : {"nics", "switches", "uplinks", "uplinks_under_load"}) {
    const Json& tally = result()["fabrics"][0]["coverage"][parts];
    EXPECT_EQ(tally["tested"], tally["total"]) << parts;
  }
}

TEST_F(ShapedFabricDiagnosis, ALinkAtFourFifthsIsNamedWithoutATopology) {
  start_cluster();
  slow_down("h3", 0, 320);
  EXPECT_THAT(diagnose(1, false), ElementsAre("nic h3/eth0"));
  const Json& finding = result()["findings"][0];
  EXPECT_NEAR(
      finding["measured_gb_per_s"].get<double>() / finding["expected_gb_per_s"].get<double>(), 0.8,
      0.04);
  expect_resolved_once_mended();
}

TEST_F(ShapedFabricDiagnosis, TwoSlowLinksAreBothNamed) {
  start_cluster();
  slow_down("h1", 0, 200);
  slow_down("h2", 0, 280);
  EXPECT_THAT(diagnose(1), UnorderedElementsAre("nic h1/eth0", "nic h2/eth0"));
}

TEST_F(ShapedFabricDiagnosis, ASlowUplinkIsNamedAndNoNodeIs) {
  start_cluster();
  slow_down("uplink", 0, 200);
  EXPECT_THAT(diagnose(1), ElementsAre("uplink leaf1-leaf2"));
  expect_resolved_once_mended();
}

TEST_F(ShapedFabricDiagnosis, ACutLinkIsNamedThoughItAlsoCarriedControl) {
  start_cluster();
  cut("port0_6");
  EXPECT_THAT(diagnose(1), ElementsAre("nic h6/eth0"));
  EXPECT_EQ(result()["verdict"], "fail");
}

TEST_F(ShapedFabricDiagnosis, ACutLinkOfTheSecondRailIsNamed) {
  start_cluster("--interface eth0 --interface eth1");
  cut("port1_2");
  EXPECT_THAT(diagnose(1), ElementsAre("nic h2/eth1"));
  expect_resolved_once_mended();
}

TEST_F(ShapedFabricDiagnosis, OneSlowRailOfTwoIsNamed) {
  start_cluster("--interface eth0 --interface eth1");
  for (int i = 1; i <= 8; ++i) {
    slow_down(fmt::format("h{}", i), 1, 280);
  }
  EXPECT_THAT(diagnose(1), ElementsAre("rail eth1"));
  expect_resolved_once_mended();
}

}  // namespace
}  // namespace fabricbench
