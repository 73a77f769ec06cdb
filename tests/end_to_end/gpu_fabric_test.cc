// The fabric suite on emulated GPU nodes with InfiniBand ports.
#include <fmt/format.h>

#include "tests/support/emulated_node.h"

namespace fabricbench {
namespace {

class GpuFabric : public ProgramTest {
 protected:
  void SetUp() override {
    if (!can_emulate_gpus()) {
      GTEST_SKIP() << kCannotEmulate;
    }
  }

  // Three nodes with two GPUs and two ports each. `oddity` describes the third.
  Json diagnose(const Json& oddity, int exit_code) {
    start_controller();
    for (int id = 1; id <= 3; ++id) {
      Json description = id == 3 ? oddity : Json::object();
      description["id"] = id;
      const std::string name = fmt::format("n{}", id);
      const EmulatedNode node = emulate_node(path(name), 2, description);
      for (const char* device : {"mlx5_0", "mlx5_1"}) {
        const fs::path port = node.root / "sys/class/infiniband" / device / "ports/1";
        write_text(port / "state", "4: ACTIVE");
        write_text(port / "rate", "400 Gb/sec (4X NDR)");
        write_text(port / "link_layer", "InfiniBand");
      }
      start_agent(name, node.options, node.variables);
    }
    wait_for_nodes(3);
    return run_json("run fabric --set size=16K --set iterations=2" + client(), exit_code);
  }
};

TEST_F(GpuFabric, EachProbeIsPinnedToOnePortAndItsOwnGpu) {
  const Json result = diagnose(Json::object(), 0);
  std::set<std::string> ends;
  for (const Json& task : result["tasks"]) {
    for (const Json& rank : task["rank_details"]) {
      const int rail = task["rail"];
      EXPECT_EQ(rank["conditions"]["interface"], fmt::format("mlx5_{}", rail));
      EXPECT_EQ(rank["device"], fmt::format("gpu{}", rail));
      ends.insert(rank["gpu_uuid"].get<std::string>());
    }
  }
  EXPECT_EQ(ends.size(), 6);
}

TEST_F(GpuFabric, AFallBackToSocketsIsAConfigFinding) {
  EXPECT_THAT(faults_in(diagnose({{"verbs", false}}, 1)), ::testing::ElementsAre("config n3/nccl"));
}

TEST_F(GpuFabric, ALossOfGpuDirectIsAConfigFinding) {
  EXPECT_THAT(faults_in(diagnose({{"gpudirect", false}}, 1)),
              ::testing::ElementsAre("config n3/gpudirect"));
}

}  // namespace
}  // namespace fabricbench
