// The whole `acceptance` suite at its real sizes, on clusters of emulated GPUs that take as long as
// published figures say. Only the burn is shortened.
#include <fmt/format.h>

#include <list>
#include <set>

#include "common/units.h"
#include "tests/captures/host_root.h"
#include "tests/captures/smi_gpus.h"
#include "tests/support/emulated_node.h"

namespace fabricbench {
namespace {

using ::testing::IsEmpty;
using ::testing::UnorderedElementsAre;

constexpr const char* kAcceptance = "run acceptance --set duration=1s";

// The RDMA devices on each GPU's PCIe switch.
using DevicesByGpu = std::vector<std::vector<std::string>>;

DevicesByGpu mlx5_devices(const std::vector<int>& numbers) {
  DevicesByGpu devices;
  for (const int number : numbers) {
    devices.push_back({fmt::format("mlx5_{}", number)});
  }
  return devices;
}

Json own_h100s(int count) {
  Json gpus = Json::array();
  for (int gpu = 0; gpu < count; ++gpu) {
    gpus.push_back({{"pci_address", fmt::format("0000:{:02x}:00.0", 0x20 + gpu)}});
  }
  return {{"model", "NVIDIA H100 80GB HBM3"},
          {"memory_bytes", 80 * kGiB},
          {"nvlink_peer", "switch"},
          {"gpus", gpus}};
}

class GpuAcceptance : public ProgramTest {
 protected:
  void SetUp() override {
    if (!can_emulate_gpus()) {
      GTEST_SKIP() << kCannotEmulate;
    }
  }

  // The folder of the node that add_node() will add next: n1, then n2, and so on.
  fs::path next_root() const { return path(fmt::format("n{}", nodes_.size() + 1)); }

  // Its ports must have been laid out.
  EmulatedNode& add_node(Json description, const DevicesByGpu& devices) {
    std::vector<std::string> addresses;
    for (const Json& gpu : description["gpus"]) {
      addresses.push_back(gpu["pci_address"]);
    }
    lay_out_pci_tree(next_root(), devices, addresses);
    description["id"] = nodes_.size() + 1;
    description["full_size"] = true;
    description.emplace("timed_host", true);
    return nodes_.emplace_back(emulate_node(next_root(), 0, description));
  }

  // A rail of 400 Gbit/s beside each GPU, and a slower port for storage that is beside none.
  EmulatedNode& add_own_node(const Json& description) {
    std::vector<int> rails;
    for (int gpu = 0; gpu < std::ssize(description["gpus"]); ++gpu) {
      lay_out_port(next_root(), {.device = fmt::format("mlx5_{}", gpu)});
      rails.push_back(gpu);
    }
    lay_out_port(next_root(), {.device = "mlx5_10",
                               .card = "MT4125",
                               .rate_gbit_per_s = "100",
                               .link_layer = "Ethernet"});
    return add_node(description, mlx5_devices(rails));
  }

  void add_amd_node() {
    const fs::path root = next_root();
    lay_out_pci_device(root, {.address = "0000:20:00.0",
                              .class_code = "0x120000",
                              .vendor = "0x1002",
                              .device_id = "0x74a1"});
    EmulatedNode& node = nodes_.emplace_back(emulate_node(root, 0, {{"timed_host", true}}));
    node.variables.clear();
    fs::remove(root / "dev/nvidiactl");
  }

  Json accept(int exit_code) {
    start_controller();
    for (const EmulatedNode& node : nodes_) {
      start_agent(node.root.filename(), node.options, node.variables);
    }
    wait_for_nodes(nodes_.size());
    return run_json(kAcceptance + client(), exit_code);
  }

 private:
  std::list<EmulatedNode> nodes_;
};

// Every value of a metric in the tasks of one benchmark.
std::vector<double> values_in(const Json& result, const std::string& benchmark,
                              const std::string& metric) {
  std::vector<double> values;
  for (const Json& task : result["tasks"]) {
    for (const Json& point : task["points"]) {
      if (task["benchmark"] == benchmark && point["metrics"].contains(metric)) {
        values.push_back(point["metrics"][metric]);
      }
    }
  }
  return values;
}

// "n1/mlx5_0" for each port that carried a probe.
std::set<std::string> probed_ports(const Json& result) {
  std::set<std::string> ports;
  for (const Json& task : result["tasks"]) {
    for (const Json& rank : task["rank_details"]) {
      if (task["benchmark"] == "fabric_probe") {
        ports.insert(fmt::format("{}/{}", rank["node"].get<std::string>(),
                                 rank["conditions"].value("interface", "")));
      }
    }
  }
  return ports;
}

void expect_full_pass(const Json& result, size_t rails) {
  EXPECT_EQ(result["verdict"], "pass");
  EXPECT_THAT(faults_in(result), IsEmpty());
  EXPECT_EQ(result["results"]["unjudged"], 0);
  EXPECT_EQ(probed_ports(result).size(), rails);
  const auto each_over = [](double least) {
    return ::testing::AllOf(::testing::Not(IsEmpty()), ::testing::Each(::testing::Gt(least)));
  };
  EXPECT_THAT(values_in(result, "memory_test", "tested_bytes"), each_over(75e9));
  EXPECT_THAT(values_in(result, "burn", "sustained_tflops"), each_over(600));
  EXPECT_THAT(values_in(result, "gpu_copy", "bandwidth_gb_per_s"), each_over(335));
  if (rails > 0) {
    EXPECT_THAT(values_in(result, "fabric_probe", "bandwidth_gb_per_s"), each_over(45));
  }
}

TEST_F(GpuAcceptance, AHealthyClusterPassesThoughOneGpuIsSlowOnce) {
  Json slow_once = own_h100s(4);
  slow_once["gpus"][2]["slowness_once"] = 1.3;
  add_own_node(own_h100s(4));
  add_own_node(slow_once);
  expect_full_pass(accept(0), 8);
  EXPECT_TRUE(fs::exists(path("n2/gpu2-was-slow")));
}

// Its driver answers no question about NVLink, as some do in a container. With no peers to be
// held against, it can use the real CPU.
TEST_F(GpuAcceptance, OneNodePassesAlone) {
  Json description = own_h100s(8);
  description["timed_host"] = false;
  description["nvml"] = {{"NvLink", "not_supported"}};
  const EmulatedNode& node = add_own_node(description);
  expect_full_pass(run_json(kAcceptance + node.options, 0, node.variables), 0);
}

TEST_F(GpuAcceptance, EachPlantedFaultIsNamedAndNothingElse) {
  std::vector<Json> nodes(11, own_h100s(4));
  const auto n = [&](int number) -> Json& { return nodes.at(number - 1); };
  n(1)["gpus"][1]["slowness"] = 1.25;
  n(2)["collective_gb_per_s"] = 20;
  n(3)["gpus"][0]["no_nvlink_to"] = {3};
  n(4)["port_shares"] = {{"mlx5_2:1", 0.5}};
  n(5)["fabric"] = {{"state", "in_progress"}};
  n(6)["cuda_driver"] = 11080;
  for (const Json& description : nodes) {
    add_own_node(description);
  }
  for (const char* rail : {"mlx5_1", "mlx5_3"}) {
    take_port_down(path("n7"), rail);
  }
  for (const char* rail : {"mlx5_0", "mlx5_1", "mlx5_2", "mlx5_3"}) {
    take_port_down(path("n8"), rail);
  }
  remove_rdma_device(path("n9"), "mlx5_1");
  write_text(path("n10/sys/class/infiniband/mlx5_0/ports/1/counters/symbol_error"), "65535");
  add_amd_node();

  const Json result = accept(1);
  EXPECT_THAT(faults_in(result),
              UnorderedElementsAre("gpu n1/gpu1", "node n2", "gpu_link n3/gpu0-gpu3",
                                   "nic n4/mlx5_2:1", "gpu_link n5/nvlink", "nic n7/mlx5_1:1",
                                   "nic n7/mlx5_3:1", "nic n8/mlx5_0:1", "nic n8/mlx5_1:1",
                                   "nic n8/mlx5_2:1", "nic n8/mlx5_3:1", "nic n9/mlx5_1:1"));
  // The old driver, the saturated counter and the AMD GPU show no broken part, but rule out a pass.
  EXPECT_THAT(result["unmeasured"].dump(),
              ::testing::AllOf(HasSubstr("supports CUDA up to 11.8"), HasSubstr("symbol_error"),
                               HasSubstr("AMD")));
}

class CapturedAcceptance : public GpuAcceptance {
 protected:
  void SetUp() override {
    GpuAcceptance::SetUp();
    if (!node_captures()) {
      GTEST_SKIP() << kNoNodeCaptures;
    }
  }

  static Json captured_gpus(const char* file) { return read_smi_gpus(*node_captures() / file); }

  void add_captured_node(const Json& gpus, const char* ibstat, const std::vector<int>& rails) {
    lay_out_ibstat(next_root(), read_file(*node_captures() / ibstat, kMiB));
    add_node(gpus, mlx5_devices(rails));
  }
};

TEST_F(CapturedAcceptance, H100sPass) {
  const Json gpus = captured_gpus("qx-h100.xml.xz");
  for (int node = 0; node < 2; ++node) {
    lay_out_sysfs_archive(next_root(), *node_captures() / "h100-sys-class-infiniband.tar.xz");
    // The capture has this counter at its highest value, which rules out a pass until it is reset.
    write_text(next_root() / "sys/class/infiniband/mlx5_1/ports/1/counters/link_downed", "0");
    add_node(gpus, mlx5_devices({0, 1, 4, 5, 6, 7, 8, 9}));
  }
  expect_full_pass(accept(0), 16);
}

// The two nodes have other names for the same ports.
TEST_F(CapturedAcceptance, B200sPass) {
  const Json gpus = captured_gpus("qx-b200.xml.xz");
  add_captured_node(gpus, "made-b200-names-a.ibstat", {0, 1, 2, 3, 9, 13, 14, 15});
  add_captured_node(gpus, "made-b200-names-b.ibstat", {0, 1, 2, 3, 11, 15, 16, 17});
  expect_full_pass(accept(0), 16);
}

TEST_F(CapturedAcceptance, Gb200sPassOverTwoNvlinkDomains) {
  Json description = captured_gpus("qx-gb200.xml.xz");
  for (const int clique : {1, 1, 2, 2}) {
    for (Json& gpu : description["gpus"]) {
      gpu["fabric"]["clique"] = clique;
    }
    add_own_node(description);
  }
  expect_full_pass(accept(0), 16);
}

}  // namespace
}  // namespace fabricbench
