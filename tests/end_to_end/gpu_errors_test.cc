// The CUDA worker against a runtime and an NCCL that fail late, hang, or lack a call.
#include <fmt/format.h>

#include "common/units.h"
#include "tests/support/emulated_node.h"

namespace fabricbench {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;

constexpr int kEccError = 214;
constexpr int kIllegalAddress = 700;
constexpr const char* kSmallAllReduce = "all_reduce --set size=4K --set iterations=20";
constexpr const char* kSmallTraining =
    "train_step --set layers=2 --set hidden=32 --set heads=4 --set ffn=64 --set iterations=2 "
    "--set sequence=8 --set bucket=64K";

class GpuErrors : public ProgramTest {
 protected:
  void SetUp() override {
    if (!can_emulate_gpus()) {
      GTEST_SKIP() << kCannotEmulate;
    }
  }

  // Three GPUs, of which gpu1 has the fault.
  EmulatedNode node_with_fault(const Json& fault, Json description = Json::object()) {
    description["gpus"] = {Json::object(), {{"fault", fault}}, Json::object()};
    return emulate_node(path("node"), 3, description);
  }

  Json measure(const std::string& job, const EmulatedNode& node, int exit_code) {
    return run_json("run " + job + node.options, exit_code, node.variables);
  }

  // The GPUs whose rank called ncclCommAbort.
  std::vector<int> aborted_gpus() const {
    std::vector<int> gpus = {0, 1, 2};
    std::erase_if(
        gpus, [&](int gpu) { return !fs::exists(path(fmt::format("node/gpu{}-aborted", gpu))); });
    return gpus;
  }

  // Why the node says that its GPUs cannot be used.
  std::string start_problem(const Json& description) {
    const Json result = measure("gemm", emulate_node(path("node"), 1, description), 3);
    return result["manifest"]["nodes"][0]["inventory"]["backend_problems"].value("cuda", "");
  }
};

TEST_F(GpuErrors, EveryRankStopsItsKernelsWhenACollectiveHangs) {
  const Json result = measure(kSmallAllReduce + std::string(" --set timeout=5s"),
                              node_with_fault({{"during", "collective"}, {"call", 9}}), 3);
  EXPECT_EQ(result["tasks"][0]["status"], "timeout");
  EXPECT_THAT(aborted_gpus(), ElementsAre(0, 1, 2));
  EXPECT_THAT(workers(), ElementsAre());
}

// Training has cuBLASLt open, which waits for the hung kernel as it closes.
TEST_F(GpuErrors, ALostConnectionEndsTheTaskWithNcclsReason) {
  const Json result = measure(
      kSmallTraining,
      node_with_fault({{"during", "collective"}, {"call", 9}, {"loses_connection", true}}), 3);
  EXPECT_EQ(result["tasks"][0]["status"], "failed");
  EXPECT_THAT(result["tasks"][0]["reason"], HasSubstr("status=12"));
  EXPECT_THAT(faults_in(result), ElementsAre());
  EXPECT_THAT(aborted_gpus(), ElementsAre(0, 1, 2));
}

TEST_F(GpuErrors, AnEccErrorNamesItsGpuWhicheverLibraryMeetsIt) {
  // Several calls are queued at once, so the next call of the same library is the first to fail.
  const std::map<std::string, std::string> jobs = {{"collective", "all_reduce --set size=8M"},
                                                   {"gemm", "gemm --set shape=2048"}};
  for (const auto& [during, job] : jobs) {
    const Json fault = {{"during", during}, {"call", 30}, {"cuda_error", kEccError}};
    const Json result =
        measure(job + " --set budget=50ms", node_with_fault(fault, {{"full_size", true}}), 1);
    EXPECT_THAT(faults_in(result), ElementsAre(EndsWith("/gpu1"))) << during;
    EXPECT_THAT(result["findings"][0]["summary"], HasSubstr("uncorrectable ECC error")) << during;
  }
}

TEST_F(GpuErrors, AnIllegalAddressBlamesNoHardware) {
  const Json result = measure(
      kSmallAllReduce,
      node_with_fault({{"during", "kernel"}, {"call", 9}, {"cuda_error", kIllegalAddress}}), 3);
  EXPECT_THAT(result["tasks"][0]["reason"], HasSubstr("illegal memory access"));
  EXPECT_THAT(faults_in(result), ElementsAre());
}

TEST_F(GpuErrors, CallsThatASiteHasMadeNonBlockingAreWaitedFor) {
  EmulatedNode node = emulate_node(path("node"), 2);
  node.variables["NCCL_COMM_BLOCKING"] = "0";
  for (const std::string& job : {std::string("alltoall --set size=4K --set iterations=2"),
                                 kSmallTraining + std::string(" --set tensor_parallel=1,2")}) {
    const Json task = measure(job, node, 0)["tasks"][0];
    EXPECT_EQ(task["status"], "ok");
    EXPECT_EQ(task["points"][0]["wrong"], 0);
  }
}

TEST_F(GpuErrors, AMemoryClockThatIsNotOfferedGivesNoPinRate) {
  const Json result = measure(
      "launch_latency --set iterations=2",
      emulate_node(path("node"), 1, {{"unsupported_cuda_calls", {"cudaDeviceGetAttribute"}}}), 0);
  EXPECT_FALSE(
      result["manifest"]["nodes"][0]["inventory"]["gpus"][0].contains("memory_pin_rate_gb_per_s"));
}

TEST_F(GpuErrors, PeerCallsThatAreNotSupportedBlameNoGpu) {
  const auto copy_without = [&](const char* call, int exit_code) {
    const Json description = {
        {"free_bytes", kGiB}, {"has_nvlink", false}, {"unsupported_cuda_calls", {call}}};
    return measure("gpu_copy --set size=64K --set iterations=2",
                   emulate_node(path("node"), 2, description), exit_code)["tasks"][0];
  };
  EXPECT_EQ(copy_without("cudaDeviceEnablePeerAccess", 0)["points"][0]["params"]["link"], "host");
  EXPECT_EQ(copy_without("cudaDeviceGetP2PAttribute", 3)["status"], "failed");
}

TEST_F(GpuErrors, ADriverThatIsTooOldIsNamedWithWhatIsNeeded) {
  EXPECT_THAT(start_problem({{"cuda_driver", 11080}}),
              ::testing::ContainsRegex("supports CUDA up to 11.8, but this worker was built with "
                                       "CUDA (12.*needs driver 525|13.*needs driver 580)"));
  EXPECT_THAT(start_problem({{"cuda_driver", 0}}), HasSubstr("libcuda.so.1 was not found"));
}

TEST_F(GpuErrors, Error802NamesTheFabricManager) {
  EXPECT_THAT(start_problem({{"cuda_start_error", 802}}), HasSubstr("fabric manager is not ready"));
}

}  // namespace
}  // namespace fabricbench
