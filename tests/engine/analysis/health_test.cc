// Gaps in health readings, and NVLink domains, on made-up runs.
#include <gmock/gmock.h>

#include "controller/history/faults.h"
#include "engine/analysis/health_gaps.h"
#include "engine/analysis/passes.h"
#include "tests/support/runs.h"

namespace fabricbench {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// A strict run with one task, on nodes that have two GPUs and the rail mlx5_0:1.
pb::Run health_run(int nodes, const std::string& model = "NVIDIA H200") {
  pb::Run run = test_run("{strict: true, benchmarks: [memory_test]}", nodes, 2, model);
  for (int i = 0; i < nodes; ++i) {
    inventory_at(run, i).add_rails()->set_interface("mlx5_0:1");
  }
  pb::Task& task = *run.add_tasks();
  task.set_id(1);
  task.set_benchmark("memory_test");
  task.set_status(pb::TASK_STATUS_OK);
  return run;
}

pb::PartTelemetry& add_health_part(pb::Run& run, int node, const std::string& name) {
  pb::PartTelemetry& part = *run.mutable_tasks(0)->add_telemetry();
  part.set_node(fmt::format("n{}", node));
  part.set_part(name);
  part.set_kind(name.starts_with("gpu") ? pb::PART_KIND_GPU : pb::PART_KIND_NIC);
  return part;
}

void plant_gap(pb::PartTelemetry& part, const std::string& reading, pb::GapKind kind) {
  pb::ReadingGap& gap = *part.mutable_after()->add_gaps();
  gap.set_reading(reading);
  gap.set_kind(kind);
}

pb::Run with_health_examined(pb::Run run) {
  Analysis analysis(run);
  examine_gpu_health(analysis);
  examine_link_health(analysis);
  examine_fabric_manager(analysis);
  report_health_gaps(analysis);
  return run;
}

TEST(GpuHealth, AnSxidIsFatalIfItsAgentSaysSoOrAnOlderAgentsLineDoes) {
  const auto severity_of = [](std::optional<bool> fatal, const std::string& line) {
    pb::Run run = health_run(1);
    pb::PartTelemetry& part = add_health_part(run, 1, "nvswitch0");
    part.set_kind(pb::PART_KIND_NVSWITCH);
    pb::Xid& xid = *part.add_xids();
    xid.set_nvswitch(true);
    xid.set_message(line);
    if (fatal) {
      xid.set_fatal(*fatal);
    }
    return with_health_examined(run).findings(0).severity();
  };
  EXPECT_EQ(severity_of(true, "reworded"), pb::SEVERITY_FAIL);
  EXPECT_EQ(severity_of(false, "reworded"), pb::SEVERITY_INFO);
  EXPECT_EQ(severity_of({}, "SXid (PCI:0000:05:00.0): 20034, Fatal, Link 30"), pb::SEVERITY_FAIL);
  EXPECT_EQ(severity_of({}, "SXid (PCI:0000:05:00.0): 12028, Non-fatal"), pb::SEVERITY_INFO);
}

TEST(HealthGaps, OnlyAGapThatMayHideAFaultStopsAStrictPass) {
  struct Case {
    std::string part;
    std::string reading;
    pb::GapKind kind;
    int unmeasured;
  };
  for (const Case& planted :
       std::vector<Case>{{"gpu0", "ecc", pb::GAP_KIND_UNREADABLE, 1},
                         {"gpu0", "ecc", pb::GAP_KIND_NOT_OFFERED, 0},
                         {"gpu0", "xids", pb::GAP_KIND_UNREADABLE, 1},
                         {"gpu0", "xid_events", pb::GAP_KIND_UNREADABLE, 0},
                         {"gpu0", "kernel_log", pb::GAP_KIND_UNREADABLE, 0},
                         {"mlx5_0:1", "symbol_error", pb::GAP_KIND_SATURATED, 1},
                         {"mlx5_0:1", "counters", pb::GAP_KIND_UNREADABLE, 1},
                         {"mlx5_0:1", "counters", pb::GAP_KIND_NOT_OFFERED, 0},
                         {"mlx5_0:1", "port_xmit_wait", pb::GAP_KIND_SATURATED, 0}}) {
    SCOPED_TRACE(planted.reading + " " + name_of(planted.kind));
    pb::Run run = health_run(1);
    plant_gap(add_health_part(run, 1, planted.part), planted.reading, planted.kind);
    const pb::Run strict = with_health_examined(run);
    EXPECT_EQ(strict.unmeasured_size(), planted.unmeasured);
    EXPECT_EQ(strict.notes_size(), 1 - planted.unmeasured);
    run.mutable_manifest()->mutable_job()->set_strict(false);
    EXPECT_EQ(with_health_examined(run).notes_size(), 1);
  }
}

TEST(HealthGaps, ReceiveErrorsStandInForASaturatedOverrunCounter) {
  pb::Run run = health_run(1);
  pb::PartTelemetry& port = add_health_part(run, 1, "mlx5_0:1");
  plant_gap(port, "excessive_buffer_overrun_errors", pb::GAP_KIND_SATURATED);
  EXPECT_TRUE(may_hide_a_fault(port));
  (*port.mutable_before()->mutable_counters())["port_rcv_errors"] = 14;
  (*port.mutable_after()->mutable_counters())["port_rcv_errors"] = 14;
  EXPECT_FALSE(may_hide_a_fault(port));
}

TEST(HealthGaps, ACounterThatIsMissingAtOneEndIsNotZero) {
  pb::Run run = health_run(1);
  (*add_health_part(run, 1, "gpu0").mutable_before()->mutable_counters())["ecc_uncorrected"] = 0;
  (*add_health_part(run, 1, "mlx5_0:1").mutable_after()->mutable_counters())["symbol_error"] = 900;
  run = with_health_examined(run);
  EXPECT_THAT(faults_of(run), IsEmpty());
  EXPECT_THAT(run.unmeasured(),
              ElementsAre(HasSubstr("gpu0 of n1: could not read ecc_uncorrected"),
                          HasSubstr("mlx5_0:1 of n1: could not read symbol_error")));
}

TEST(HealthGaps, ThousandsOfNodesShareOneLine) {
  pb::Run run = health_run(4096);
  for (int node = 1; node <= 4096; ++node) {
    for (const char* gpu : {"gpu0", "gpu1"}) {
      pb::PartTelemetry& part = add_health_part(run, node, gpu);
      plant_gap(part, "ecc", pb::GAP_KIND_UNREADABLE);
      plant_gap(part, "row_remap", pb::GAP_KIND_UNREADABLE);
    }
  }
  EXPECT_THAT(with_health_examined(run).unmeasured(),
              ElementsAre("gpu[0-1] of n[1-4096]: could not read ECC errors, row remapping"));
}

TEST(HealthGaps, AnOlderAgentsReadingsGainNoGapAndBlameOnlyRails) {
  pb::Run run = health_run(1);
  add_health_part(run, 1, "gpu0");
  for (const char* name : {"mlx5_0:1", "storage0"}) {
    pb::PartTelemetry& port = add_health_part(run, 1, name);
    (*port.mutable_before()->mutable_counters())["link_downed"] = 0;
    (*port.mutable_after()->mutable_counters())["link_downed"] = 1;
  }
  run = with_health_examined(run);
  EXPECT_THAT(faults_of(run), ElementsAre("nic n1/mlx5_0:1"));
  EXPECT_EQ(run.unmeasured_size() + run.notes_size(), 0);
}

TEST(HealthGaps, ARunThatCouldNotReadAGpuDoesNotClearItsFault) {
  pb::Run run = health_run(1);
  run.mutable_tasks(0)->add_nodes("n1");
  run.set_id("2");
  pb::Run blind = run;
  pb::Run clean = run;
  run.set_id("1");
  (*add_health_part(run, 1, "gpu0").mutable_after()->mutable_states())["row_remap"] = "pending";
  run = with_health_examined(run);
  const std::vector<pb::Fault> faults = track_faults(run, {}, {}).to_save;
  plant_gap(add_health_part(blind, 1, "gpu0"), "row_remap", pb::GAP_KIND_UNREADABLE);
  add_health_part(clean, 1, "gpu0");
  track_faults(blind, faults, {});
  track_faults(clean, faults, {});
  EXPECT_EQ(blind.resolved_size(), 0);
  EXPECT_EQ(clean.resolved_size(), 1);
}

// One node for each of `domains`, all registered. An empty one is a UUID of zeros.
std::vector<std::string> faults_with_domains(const std::string& model,
                                             const std::vector<std::string>& domains) {
  pb::Run run = health_run(static_cast<int>(domains.size()), model);
  for (size_t node = 0; node < domains.size(); ++node) {
    for (pb::Gpu& gpu : *inventory_at(run, static_cast<int>(node)).mutable_gpus()) {
      gpu.mutable_fabric()->set_state("completed");
      if (!domains[node].empty()) {
        gpu.mutable_fabric()->set_domain(domains[node]);
      }
    }
  }
  return faults_of(with_health_examined(run));
}

TEST(FabricManager, ANodeThatLeftTheDomainOfItsPeersIsNamed) {
  const std::string model = "NVIDIA GB200";
  EXPECT_THAT(faults_with_domains(model, {"a/1", ""}), ElementsAre("config n2/nvlink"));
  EXPECT_THAT(faults_with_domains(model, {"a/1", "a/1", "a/7"}), ElementsAre("config n3/nvlink"));
}

TEST(FabricManager, RacksPartitionsAndBaseboardsAreNoFault) {
  EXPECT_THAT(faults_with_domains("NVIDIA GB200", {"a/1", "a/1", "b/1"}), IsEmpty());
  EXPECT_THAT(faults_with_domains("NVIDIA GB200", {"a/1", "a/1", "a/2", "a/2", "a/3"}), IsEmpty());
  EXPECT_THAT(faults_with_domains("NVIDIA GB200", {"a/1", "", ""}), IsEmpty());
  EXPECT_THAT(faults_with_domains("NVIDIA B200", {"", "", ""}), IsEmpty());
  EXPECT_THAT(faults_with_domains("NVIDIA B200", {"a/0", "b/0", ""}), IsEmpty());
}

TEST(FabricManager, ATasksReadingReplacesTheInventorys) {
  pb::Run run = health_run(1);
  inventory_at(run, 0).mutable_gpus(1)->mutable_fabric()->set_state("in_progress");
  EXPECT_THAT(faults_of(with_health_examined(run)), ElementsAre("gpu_link n1/gpu1"));
  (*add_health_part(run, 1, "gpu1").mutable_after()->mutable_states())["fabric"] = "completed";
  EXPECT_THAT(faults_of(with_health_examined(run)), IsEmpty());
}

TEST(GpuHealth, TheSoftwareThermalFlagOfAColdGpuIsNoFault) {
  const auto faults_at = [](std::uint32_t temperature_c) {
    pb::Run run = health_run(1);
    pb::PartTelemetry& part = add_health_part(run, 1, "gpu0");
    for (int i = 0; i < 3; ++i) {
      pb::TelemetrySample& sample = *part.add_samples();
      sample.set_clock_reasons(0x24);
      sample.set_temperature_c(temperature_c);
    }
    return faults_of(with_health_examined(run));
  };
  EXPECT_THAT(faults_at(28), IsEmpty());
  EXPECT_THAT(faults_at(84), ElementsAre("gpu n1/gpu0"));
}

}  // namespace
}  // namespace fabricbench
