// The agent's choice of ports and settings, against an NCCL that finds its own way through the
// node.
#include <fmt/format.h>

#include <set>

#include "tests/captures/host_root.h"
#include "tests/support/emulated_node.h"

namespace fabricbench {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr const char* kSmallProbes = "fabric --set size=16K --set iterations=2";

// Each GPU shares a switch with the NIC that is listed at the other's place.
constexpr const char* kCrossedVm = R"(<system version="1"><cpu numaid="0">
  <pci busid="ffff:ff:01.0" class="0x060400">
    <pci busid="0000:10:00.0" class="0x030200"/>
    <pci busid="0102:00:00.0" class="0x020700"><nic><net name="mlx5_1" port="1" speed="400000"/></nic></pci>
  </pci>
  <pci busid="ffff:ff:02.0" class="0x060400">
    <pci busid="0000:11:00.0" class="0x030200"/>
    <pci busid="0101:00:00.0" class="0x020700"><nic><net name="mlx5_0" port="1" speed="400000"/></nic></pci>
  </pci>
</cpu></system>)";

class GpuRoutes : public ProgramTest {
 protected:
  void SetUp() override {
    if (!can_emulate_gpus()) {
      GTEST_SKIP() << kCannotEmulate;
    }
    start_controller();
  }

  // Two GPUs. The node's ports must have been laid out.
  void start_node(int id, Json description = Json::object(), const Variables& variables = {}) {
    description["id"] = id;
    EmulatedNode node = emulate_node(root_of(id), 2, description);
    node.variables.insert(variables.begin(), variables.end());
    start_agent(root_of(id).filename(), node.options, node.variables);
    wait_for_nodes(id);
  }

  fs::path root_of(int id) const { return path(fmt::format("n{}", id)); }
  Json measure(const std::string& job, int exit_code) {
    return run_json("run " + job + client(), exit_code);
  }
};

// The values that any rank reports for a condition.
std::set<std::string> reported(const Json& result, const char* condition) {
  std::set<std::string> values;
  for (const Json& task : result["tasks"]) {
    for (const Json& rank : task["rank_details"]) {
      values.insert(rank["conditions"].value(condition, ""));
    }
  }
  return values;
}

TEST_F(GpuRoutes, AVmHasGpuDirectOnlyWithItsTopologyFile) {
  for (const int id : {1, 2}) {
    lay_out_nccl_topology(root_of(id), kCrossedVm, PciView::flat);
    start_node(id);
  }
  EXPECT_THAT(reported(measure(kSmallProbes, 0), "gpudirect"), ElementsAre("yes"));
  fs::remove(root_of(2) / "etc/nccl.conf");
  EXPECT_THAT(faults_in(measure(kSmallProbes, 1)), ElementsAre("config n2/gpudirect"));
}

TEST_F(GpuRoutes, ACollectiveUsesTheActivePortsThatTheSiteAllows) {
  for (const int id : {1, 2}) {
    for (const char* device : {"mlx5_0", "mlx5_1", "mlx5_10", "mlx5_11"}) {
      lay_out_port(root_of(id), {.device = device});
    }
    take_port_down(root_of(id), "mlx5_11");
    start_node(id, Json::object(), {{"NCCL_IB_HCA", "mlx5_1"}});
  }
  const Finished finished =
      run("run all_reduce --set size=4K --set iterations=2 --format json" + client());
  EXPECT_THAT(reported(finished.json(), "interface"), ElementsAre("mlx5_1,mlx5_10"));
}

// NCCL's two channels would carry 28 GB/s.
TEST_F(GpuRoutes, AProbeFillsAPortOf800Gbit) {
  for (const int id : {1, 2}) {
    for (const char* device : {"mlx5_0", "mlx5_1"}) {
      lay_out_port(root_of(id), {.device = device, .rate_gbit_per_s = "800"});
    }
    lay_out_pci_tree(root_of(id), {{"mlx5_0"}, {"mlx5_1"}});
    start_node(id, {{"full_size", true}, {"model", "NVIDIA GB200"}});
  }
  std::vector<double> rates_gb_per_s;
  const Json result = measure("fabric --set direction=forward", 0);
  for (const Json& task : result["tasks"]) {
    rates_gb_per_s.push_back(task["points"][0]["metrics"]["bandwidth_gb_per_s"]);
  }
  EXPECT_THAT(rates_gb_per_s, ::testing::AllOf(::testing::Not(IsEmpty()), Each(::testing::Gt(90))));
}

}  // namespace
}  // namespace fabricbench
