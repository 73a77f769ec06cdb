// What the agent records of ports and of Xid sources, from a sysfs tree of the test's own.
#include "agent/health/nic_health.h"
#include "agent/health/telemetry.h"
#include "tests/captures/smi_gpus.h"
#include "tests/support/manual_time.h"
#include "tests/support/programs.h"

namespace fabricbench {
namespace {

// "KIND READING" of each gap.
std::vector<std::string> gap_names(const pb::HealthReading& reading) {
  std::vector<std::string> names;
  for (const pb::ReadingGap& gap : reading.gaps()) {
    names.push_back(name_of(gap.kind()) + " " + gap.reading());
  }
  return names;
}

class HealthReadings : public ::testing::Test {
 protected:
  HealthReadings() { options_.host_root = root_.path(); }

  // An active port whose counters are all 0. Gives the folder of those.
  fs::path add_port(const std::string& device) {
    const fs::path port = root_.path() / "sys/class/infiniband" / device / "ports/1";
    write_text(port / "state", "4: ACTIVE");
    for (const char* counter :
         {"symbol_error", "link_downed", "link_error_recovery", "port_rcv_errors",
          "port_rcv_remote_physical_errors", "port_xmit_discards", "port_xmit_wait",
          "local_link_integrity_errors", "excessive_buffer_overrun_errors"}) {
      write_text(port / "counters" / counter, "0\n");
    }
    pb::Nic& nic = *inventory_.add_nics();
    nic.set_name(device + ":1");
    nic.set_kind("infiniband");
    return port / "counters";
  }

  pb::HealthReading first_port() const { return read_nic_health(root_.path(), inventory_.nics(0)); }

  std::vector<std::string> recorded_parts(const std::string& only_nic) {
    std::vector<std::string> names;
    for (const pb::PartTelemetry& part :
         TelemetryRecorder(options_, inventory_, without_nvml_, {}, only_nic).finish()) {
      names.push_back(part.part());
    }
    return names;
  }

  TemporaryDirectory root_{"/tmp"};
  AgentOptions options_;
  pb::Inventory inventory_;
  GpuMonitor without_nvml_{"there is none"};
};

TEST_F(HealthReadings, EachInfinibandCounterSaturatesAtItsOwnWidth) {
  const fs::path counters = add_port("mlx5_0");
  EXPECT_THAT(gap_names(first_port()), ::testing::IsEmpty());
  for (const auto& [counter, value] : Variables{{"symbol_error", "65535"},
                                                {"link_downed", "255"},
                                                {"link_error_recovery", "15"},
                                                {"port_rcv_errors", "255"},
                                                {"port_xmit_wait", "65535"},
                                                {"local_link_integrity_errors", "15"}}) {
    write_text(counters / counter, value);
  }
  EXPECT_THAT(gap_names(first_port()),
              ::testing::ElementsAre("saturated symbol_error", "saturated link_downed",
                                     "saturated local_link_integrity_errors"));
}

TEST_F(HealthReadings, ACounterThatFailsIsNotOneThatThePortLacks) {
  const fs::path counters = add_port("mlx5_0");
  fs::remove(counters / "symbol_error");
  fs::create_directory(counters / "symbol_error");
  write_text(counters / "link_downed", "N/A (no PMA)");
  write_text(counters / "port_rcv_errors", "");
  const pb::HealthReading reading = first_port();
  EXPECT_THAT(gap_names(reading),
              ::testing::ElementsAre("unreadable symbol_error", "not_offered link_downed",
                                     "unreadable port_rcv_errors"));
  EXPECT_EQ(reading.counters().size(), 6);
  fs::remove_all(counters);
  EXPECT_THAT(gap_names(first_port()), ::testing::ElementsAre("not_offered counters"));
}

TEST_F(HealthReadings, OnlyThePortsOfRailsAreRead) {
  for (const char* device : {"mlx5_0", "to_nvswitch", "efa_0", "efa_1"}) {
    add_port(device);
  }
  inventory_.add_rails()->set_interface("mlx5_0:1");
  pb::Rail& striped = *inventory_.add_rails();
  striped.set_interface("efa_0:1");
  striped.add_ports("efa_0:1");
  striped.add_ports("efa_1:1");
  EXPECT_THAT(recorded_parts(""), ::testing::ElementsAre("mlx5_0:1", "efa_0:1", "efa_1:1"));
  EXPECT_THAT(recorded_parts("efa_0:1"), ::testing::ElementsAre("efa_0:1", "efa_1:1"));
}

TEST_F(HealthReadings, ALongTasksSamplesStayFewAndSpanAllOfIt) {
  class Gpus final : public GpuMonitor {
   public:
    explicit Gpus(const TimeSource& time) : time_(time) {}
    std::optional<pb::TelemetrySample> sample(const pb::Gpu& /*gpu*/) const override {
      pb::TelemetrySample sample;
      sample.set_unix_ms(time_.unix_ms());
      return sample;
    }

   private:
    const TimeSource& time_;
  };
  ManualTime time(0);
  Gpus gpus(time);
  TelemetryRecorder recorder(options_, inventory_, gpus, {pb::Gpu()}, "", time);
  while (time.wait_for_sleepers() && time.unix_ms() < 120'000) {
    time.advance(std::chrono::milliseconds(100));
  }
  const auto samples = recorder.finish().front().samples();
  EXPECT_EQ(samples.size(), 600);
  EXPECT_EQ(samples.begin()->unix_ms(), 0);
  EXPECT_GT(samples.rbegin()->unix_ms(), 119'500);
}

TEST_F(HealthReadings, WithoutNvmlXidsNeedTheKernelLog) {
  const auto record = [&] {
    return TelemetryRecorder(options_, inventory_, without_nvml_, {pb::Gpu()}, "").finish().at(0);
  };
  EXPECT_THAT(
      gap_names(record().after()),
      ::testing::ElementsAre("unreadable nvml", "unreadable xids", "unreadable kernel_log"));
  write_text(root_.path() / "dev/kmsg", "");
  const pb::PartTelemetry with_log = record();
  EXPECT_THAT(gap_names(with_log.after()),
              ::testing::ElementsAre("unreadable nvml", "unreadable xid_events"));
  EXPECT_EQ(with_log.before().gaps_size(), 0);
}

TEST_F(HealthReadings, NvswitchDevicesSettleWhatNvmlLeavesUnknown) {
  pb::Gpu gpu;
  gpu.mutable_fabric()->set_state("in_progress");
  without_nvml_.describe(gpu);
  look_for_nvswitches(root_.path(), gpu);
  EXPECT_TRUE(gpu.nvswitch_unknown());
  EXPECT_FALSE(gpu.has_fabric());
  write_text(root_.path() / "proc/driver/nvidia-nvswitch/devices/0000:05:00.0/information", "");
  look_for_nvswitches(root_.path(), gpu);
  EXPECT_FALSE(gpu.nvswitch_unknown());
  EXPECT_TRUE(gpu.behind_nvswitch());
}

TEST(SmiGpus, WhatACaptureLacksBecomesUnsupported) {
  const Json node = parse_smi_gpus(R"(<nvidia_smi_log><driver_version>525.1</driver_version><gpu>
      <product_name>NVIDIA A100-SXM4-40GB</product_name>
      <product_architecture>Ampere</product_architecture><serial>N/A</serial>
      <performance_state>P8</performance_state>
      <pci><pci_bus_id>00000001:9B:00.0</pci_bus_id><pci_gpu_link_info><pcie_gen>
        <max_link_gen>4</max_link_gen><current_link_gen>1</current_link_gen>
      </pcie_gen></pci_gpu_link_info></pci>
      <ecc_errors><volatile><sram_correctable>1</sram_correctable>
        <dram_correctable>2</dram_correctable><dram_uncorrectable>7</dram_uncorrectable>
      </volatile></ecc_errors>
      <power_readings><power_limit>400.00 W</power_limit></power_readings>
      <fabric><state>N/A</state></fabric></gpu></nvidia_smi_log>)");
  const Json& gpu = node["gpus"][0];
  EXPECT_EQ(gpu["pci_address"], "0001:9b:00.0");
  EXPECT_EQ(gpu["pcie_generation"], 4);
  EXPECT_EQ(gpu["active_nvlinks"], 12);
  EXPECT_EQ(gpu["power_limit_w"], 400);
  EXPECT_EQ(gpu["counted"], Json({{"ecc_corrected", 3}, {"ecc_uncorrected", 7}}));
  EXPECT_EQ(gpu["nvml"]["GetSerial"], "not_supported");
  EXPECT_FALSE(gpu.contains("fabric"));
  EXPECT_ANY_THROW(parse_smi_gpus("<system/>"));
}

}  // namespace
}  // namespace fabricbench
