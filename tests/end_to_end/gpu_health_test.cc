// The real agent and analysis, on emulated nodes whose NVML lacks or refuses something.
#include <fmt/format.h>

#include "common/units.h"
#include "tests/captures/host_root.h"
#include "tests/captures/smi_gpus.h"
#include "tests/support/emulated_node.h"

namespace fabricbench {
namespace {

// It is not timed, so a strict run of it needs nothing but its health readings.
constexpr const char* kStrictMemoryTest = "run memory_test --set size=1M --strict";
constexpr const char* kRackUuid = "0a0b0c0d-0000-0000-0000-0000000000ff";

class GpuHealthReadings : public ProgramTest {
 protected:
  void SetUp() override {
    if (!can_emulate_gpus()) {
      GTEST_SKIP() << kCannotEmulate;
    }
  }

  EmulatedNode two_gpus(const Json& description) {
    return emulate_node(path("node"), 2, description);
  }

  Json check(const EmulatedNode& node, int exit_code, const std::string& options = "") {
    return run_json(kStrictMemoryTest + node.options + options, exit_code, node.variables);
  }

  Json check(const Json& description, int exit_code) {
    return check(two_gpus(description), exit_code);
  }

  static Json first_gpu(const Json& result) {
    return result["manifest"]["nodes"][0]["inventory"]["gpus"][0];
  }
};

TEST_F(GpuHealthReadings, AVmThatHidesNvlinkPassesWithANote) {
  const Json result = check(Json{{"nvml", {{"NvLink", "not_supported"}}}}, 0);
  EXPECT_EQ(first_gpu(result)["nvswitch_unknown"], true);
  EXPECT_THAT(result["notes"].dump(), HasSubstr("its hypervisor: NVLink states"));
}

TEST_F(GpuHealthReadings, AnyEvidenceOfASwitchIsUsed) {
  const auto behind_switch = [&](const Json& description) {
    const Json gpu = first_gpu(check(description, 0));
    EXPECT_FALSE(gpu.value("nvswitch_unknown", false)) << description;
    return gpu.value("behind_nvswitch", false);
  };
  EXPECT_FALSE(behind_switch({{"nvlink_peer", "gpu"}}));
  EXPECT_TRUE(behind_switch({{"nvlink_peer", "switch"}, {"nvml", {{"Field147", "unknown"}}}}));
  EXPECT_TRUE(behind_switch({{"nvlink_peer", "switch"}, {"nvml", {{"Remote", "not_supported"}}}}));
  EXPECT_TRUE(behind_switch({{"fabric", Json::object()}, {"nvml", {{"NvLink", "not_supported"}}}}));
}

TEST_F(GpuHealthReadings, AReadingThatFailsStopsAStrictPassAndBlamesNothing) {
  const Json fails_later = {{"error", "unknown"}, {"after", 2}};
  for (const auto& [description, line] : std::vector<std::pair<Json, std::string>>{
           {{{"nvml", {{"EccErrors", fails_later}}}}, "ECC errors (Unknown Error)"},
           {{{"ecc_enabled", false}}, "ECC errors (ECC is switched off)"},
           {{{"nvml", {{"NvLinkState", fails_later}}}}, "NVLink states"},
           {{{"nvml", {{"FabricInfo", "no_permission"}}}}, "the NVLink fabric state"},
           {{{"nvml", {{"nvmlInit", "driver_not_loaded"}}}}, "all of NVML's health readings"}}) {
    const Json result = check(description, 3);
    EXPECT_THAT(faults_in(result), ::testing::IsEmpty());
    EXPECT_THAT(result["unmeasured"].dump(), HasSubstr("could not read " + line));
  }
  EXPECT_THAT(check(two_gpus(Json::object()), 3, " --no-telemetry")["unmeasured"].dump(),
              HasSubstr("--no-telemetry"));
}

TEST_F(GpuHealthReadings, OneSourceOfXidsIsEnough) {
  const Json no_events = {{"nvml", {{"RegisterEvents", "no_permission"}}}};
  EXPECT_THAT(check(no_events, 0)["notes"].dump(), HasSubstr("NVML's Xid events"));
  const auto without_log = [&](const Json& description, int exit_code) {
    const EmulatedNode node = two_gpus(description);
    fs::remove(node.root / "dev/kmsg");
    return check(node, exit_code);
  };
  EXPECT_THAT(without_log(Json::object(), 0)["notes"].dump(), HasSubstr("SXids"));
  for (const Json& description : {no_events, Json{{"nvml", {{"EventSetWait", "unknown"}}}}}) {
    EXPECT_THAT(without_log(description, 3)["unmeasured"].dump(), HasSubstr("could not read Xids"));
  }
}

TEST_F(GpuHealthReadings, EveryVersionOfTheFabricStateGivesTheDomain) {
  for (const int version : {1, 2, 3}) {
    const Json result = check(Json{{"fabric_version", version},
                                   {"fabric", {{"cluster_uuid", kRackUuid}, {"clique", 32766}}}},
                              0);
    EXPECT_EQ(first_gpu(result)["fabric"]["domain"], fmt::format("{}/32766", kRackUuid));
  }
}

TEST_F(GpuHealthReadings, AFabricFaultNamesTheGpuOrTheNode) {
  const auto expect_fault = [&](const Json& description, const std::string& part,
                                const std::string& severity, const std::string& summary) {
    const Json findings = check(description, 1)["findings"];
    ASSERT_EQ(findings.size(), 1) << findings.dump(1);
    EXPECT_THAT(findings[0]["part"], ::testing::EndsWith(part));
    EXPECT_EQ(findings[0]["severity"], severity);
    EXPECT_THAT(findings[0]["summary"], HasSubstr(summary));
  };
  const auto on_gpu1 = [](const Json& traits) {
    return Json{{"fabric", Json::object()}, {"gpus", {Json::object(), traits}}};
  };
  expect_fault({{"fabric", {{"state", "in_progress"}}}}, "/nvlink", "fail", "has not completed");
  expect_fault(on_gpu1({{"fabric", {{"status", "insufficient_resources"}}}}), "/gpu1", "fail",
               "a failed registration (Insufficient Resources)");
  expect_fault(
      on_gpu1({{"fabric_version", 2}, {"fabric", {{"health", {{"bandwidth", "degraded"}}}}}}),
      "/gpu1", "degraded", "degraded bandwidth");
  expect_fault(on_gpu1({{"fabric", {{"health", {{"incorrect_configuration", "no_partition"}}}}}}),
               "/gpu1", "fail", "an incorrect configuration (no partition)");
  expect_fault(on_gpu1({{"recovery_action", "reset"}}), "/gpu1", "fail", "recovery action: reset");
}

TEST_F(GpuHealthReadings, SleepingLinksAreUp) {
  EXPECT_EQ(first_gpu(check(Json{{"nvlinks_asleep", true}}, 0))["active_nvlinks"], 18);
}

TEST_F(GpuHealthReadings, ASuperchipsUsedMemoryAndPcieLinkMeanNothing) {
  const Json odd_link = {{"pcie_generation", 4}, {"pcie_width", 1}, {"pcie_replays", 900}};
  Json description = {
      {"used_bytes", 60 * kGiB}, {"idle_utilization", 0}, {"gpus", {Json::object(), odd_link}}};
  Json named = description;
  named["model"] = "NVIDIA GH200 480GB";
  description["c2c"] = true;
  for (const Json& superchip : {description, named}) {
    EXPECT_EQ(check(superchip, 0)["findings"], Json::array());
  }
}

TEST_F(GpuHealthReadings, RealCapturesAreJudgedRightly) {
  const auto captures = node_captures();
  if (!captures) {
    GTEST_SKIP() << kNoNodeCaptures;
  }
  for (const char* healthy : {"qx-h100.xml.xz", "qx-b200.xml.xz", "qx-gb200.xml.xz"}) {
    const Json result = check(read_smi_gpus(*captures / healthy), 0);
    EXPECT_EQ(result["findings"], Json::array()) << healthy;
    EXPECT_EQ(first_gpu(result)["behind_nvswitch"], true) << healthy;
    EXPECT_EQ(result["tasks"][0]["telemetry"][0]["after"].value("gaps", Json::array()).size(), 0);
  }
  const Json findings =
      check(read_smi_gpus(*captures / "mock-qx-gb200-fabric-degraded.xml.xz"), 1)["findings"];
  ASSERT_EQ(findings.size(), 1);
  EXPECT_THAT(findings[0]["part"], ::testing::EndsWith("/gpu1"));
  EXPECT_THAT(findings[0]["summary"], HasSubstr("an unhealthy route"));
}

// Every rail of this node has a saturated overrun counter, and one has gone down 255 times.
TEST_F(GpuHealthReadings, ARealNodesSaturatedCountersAppear) {
  const auto captures = node_captures();
  if (!captures) {
    GTEST_SKIP() << kNoNodeCaptures;
  }
  const EmulatedNode node = two_gpus(Json::object());
  lay_out_sysfs_archive(node.root, *captures / "h100-sys-class-infiniband.tar.xz");
  const Json result = check(node, 3, " --interface mlx5_0 --interface mlx5_1");
  ASSERT_EQ(result["unmeasured"].size(), 1) << result["unmeasured"];
  EXPECT_THAT(result["unmeasured"][0], ::testing::AllOf(::testing::StartsWith("mlx5_1:1 of "),
                                                        HasSubstr("link_downed (at 255)")));
  EXPECT_THAT(result["notes"].dump(), HasSubstr("excessive_buffer_overrun_errors (at 15)"));
}

}  // namespace
}  // namespace fabricbench
