// The agent's meters on made-up /proc and /sys, and what it concludes from their figures.
#include "agent/disturbances/disturbances.h"

#include <fmt/format.h>

#include "tests/support/programs.h"

namespace fabricbench {
namespace {

using ::testing::HasSubstr;

// Times are in the kernel's hundredths of a second.
class MeteredHost : public ::testing::Test {
 protected:
  MeteredHost() {
    put("proc/10/status", "Name:\tfabricbench\nCpus_allowed_list:\t0-1\n");
    put("proc/10/cgroup", "0::/pod/agent\n");
    fs::create_directory_symlink("10", root() / "proc/self");
    set_cpus({0, 0, 0});
    set_process(10, "fabricbench", 1, 0);
  }

  const fs::path& root() const { return directory_.path(); }

  void put(const std::string& name, const std::string& text) const {
    fs::create_directories((root() / name).parent_path());
    write_text(root() / name, text);
  }

  void set_cpus(const std::vector<int>& busy, int stolen = 0) const {
    std::string lines;
    int total = 0;
    for (size_t cpu = 0; cpu < busy.size(); ++cpu) {
      lines += fmt::format("cpu{} {} 0 0 900 0 0 77 {} 0 0\n", cpu, busy[cpu], stolen);
      total += busy[cpu];
    }
    put("proc/stat", fmt::format("cpu  {} 0 0 900 0 0 77 0 0 0\n{}intr 5\n", total, lines));
  }

  void set_process(int pid, const std::string& name, int parent, int own, int children = 0) const {
    put(fmt::format("proc/{}/stat", pid),
        fmt::format("{} ({}) R {} 1 1 0 -1 0 0 0 0 0 {} 0 {} 0 20 0", pid, name, parent, own,
                    children));
  }

 private:
  TemporaryDirectory directory_{"/tmp"};
};

pb::Nic metered_nic(const std::string& name, const std::string& kind, double gbit_per_s = 0) {
  pb::Nic nic;
  nic.set_name(name);
  nic.set_kind(kind);
  nic.set_speed_gbit_per_s(gbit_per_s);
  return nic;
}

TEST_F(MeteredHost, CpuTimeIsSplitBetweenOursOtherAgentsAndStrangers) {
  set_process(20, "fabricbench", 1, 500);
  set_process(21, "fabricbench-wor", 20, 100);
  CpuMeter meter(root());
  set_process(11, "fabricbench-wor", 10, 40);
  set_process(12, "a custom) one", 11, 10);
  put("proc/11/task/11/schedstat", "400000000 250000000 9");
  // The other agent's worker used 0.7 s more, and has been waited for.
  fs::remove_all(root() / "proc/21");
  set_process(20, "fabricbench", 1, 500, 170);
  set_process(30, "python", 1, 80);
  set_cpus({100, 100, 0}, 5);
  put("sys/fs/cgroup/pod/cpu.stat", "nr_throttled 3\nthrottled_usec 300000\n");

  const CpuUse use = meter.take().value_or(CpuUse{});
  EXPECT_EQ(use.cpus, 2);
  EXPECT_NEAR(use.own_s, 0.5, 1e-9);
  EXPECT_NEAR(use.others_s, 1.5, 1e-9);
  EXPECT_NEAR(use.foreign_s, 0.8, 1e-9);
  EXPECT_NEAR(use.stolen_s, 0.1, 1e-9);
  EXPECT_NEAR(use.throttled_s, 0.3, 1e-9);
  EXPECT_NEAR(use.longest_wait_s.value_or(0), 0.25, 1e-9);
}

TEST_F(MeteredHost, WorkOnCpusThatTheAgentMayNotUseTakesNothingFromIt) {
  CpuMeter meter(root());
  set_cpus({0, 0, 100});
  EXPECT_EQ(meter.take().value_or(CpuUse{.others_s = 1}).others_s, 0);
}

TEST_F(MeteredHost, WithoutCountersThereAreNoFigures) {
  EXPECT_FALSE(CpuMeter(root() / "none").take());
  put("sys/class/infiniband/mlx5_0/ports/1/counters/port_rcv_data", "N/A (no PMA)");
  EXPECT_FALSE(TrafficMeter(root(), {metered_nic("mlx5_0:1", "infiniband")}).take({}));
}

TEST_F(MeteredHost, AnInterfaceIsReadFromProcThoughSysIsStale) {
  const auto set_bytes = [&](int bytes, int packets) {
    put("proc/net/dev", fmt::format("Inter-| Receive\n  eth01: 7 7 0 0 0 0 0 0 7 7 0 0 0 0 0 0\n"
                                    "  eth0:{0} {1} 0 0 0 0 0 0 {0} {1} 0 0 0 0 0 0\n",
                                    bytes, packets));
  };
  put("sys/class/net/eth0/statistics/rx_bytes", "5");
  set_bytes(1000, 10);
  TrafficMeter meter(root(), {metered_nic("eth0", "ethernet")});
  set_bytes(1000 + 151400, 110);
  EXPECT_EQ(meter.take({}).value_or(Traffic{}).bytes, 2 * 144800);
}

TEST_F(MeteredHost, ARocePortCountsInWordsAndWithItsInterface) {
  const std::string port = "sys/class/infiniband/mlx5_0/ports/1/";
  const auto set_counters = [&](const std::string& count) {
    put(port + "counters/port_xmit_data", count);
    put(port + "hw_counters/packet_seq_err", count);
    put("sys/class/net/rdma0/statistics/rx_bytes", count);
  };
  put(port + "counters/port_xmit_packets", "0");
  put(port + "gid_attrs/ndevs/0", "rdma0");
  put("sys/class/net/rdma0/statistics/rx_packets", "0");
  set_counters("0");
  TrafficMeter meter(root(), {metered_nic("mlx5_0:1", "roce")});
  set_counters("1000");
  const Traffic traffic = meter.take({}).value_or(Traffic{});
  EXPECT_EQ(traffic.bytes, 5000);
  EXPECT_TRUE(traffic.retransmitted);
}

Stretch second_of(const CpuUse& use) {
  return {.seconds = 1, .measuring = true, .ends_case = true, .cpu = use};
}

Interference interference_of(const CpuUse& use, CpuDemand demand) {
  return cpu_interference(std::vector{second_of(use), second_of(use)}, demand);
}

TEST(CpuInterference, BusyLoopsDisturbAndTheFigureIsGiven) {
  const CpuUse use{.own_s = 1, .others_s = 1, .foreign_s = 1, .longest_wait_s = 0.5, .cpus = 2};
  for (const CpuDemand demand : {CpuDemand::every_core, CpuDemand::some_threads}) {
    EXPECT_TRUE(interference_of(use, demand).disturbs());
    EXPECT_THAT(interference_of(use, demand).description, HasSubstr("1.00 of its 2 CPUs"));
  }
}

TEST(CpuInterference, WorkersThatWaitForEachOtherAreNotDisturbed) {
  const CpuUse crowded{.own_s = 0.25,
                       .others_s = 1.75,
                       .foreign_s = 0.1,
                       .longest_wait_s = 0.75,
                       .cpus = 2,
                       .workers = 8};
  EXPECT_FALSE(interference_of(crowded, CpuDemand::some_threads).disturbs());
}

TEST(CpuInterference, BusyCoresOfALargeNodeMatterOnlyToWhatNeedsThem) {
  CpuUse use{.own_s = 8, .others_s = 30, .foreign_s = 30, .longest_wait_s = 0.01, .cpus = 200};
  EXPECT_FALSE(interference_of(use, CpuDemand::some_threads).disturbs());
  EXPECT_TRUE(interference_of(use, CpuDemand::every_core).disturbs());
  use.others_s = use.foreign_s = 0.5;
  EXPECT_FALSE(interference_of(use, CpuDemand::every_core).disturbs());
  // One thread that shares its core holds all the others up.
  use.longest_wait_s = 0.5;
  EXPECT_TRUE(interference_of(use, CpuDemand::every_core).disturbs());
}

TEST(CpuInterference, StealAndThrottlingDisturb) {
  const auto stolen =
      interference_of({.own_s = 1.5, .stolen_s = 0.5, .cpus = 2}, CpuDemand::some_threads);
  EXPECT_TRUE(stolen.disturbs());
  EXPECT_THAT(stolen.description, HasSubstr("hypervisor withheld 25%"));
  const auto throttled =
      interference_of({.own_s = 1, .throttled_s = 1, .cpus = 2}, CpuDemand::some_threads);
  EXPECT_TRUE(throttled.disturbs());
  EXPECT_THAT(throttled.description, HasSubstr("limit withheld 50%"));
}

TEST(CpuInterference, QuietCasesDoNotHideOneThatWasNot) {
  std::vector<Stretch> stretches(30, second_of({.own_s = 2, .cpus = 2}));
  stretches[12].cpu = CpuUse{.own_s = 1, .others_s = 1, .cpus = 2};
  EXPECT_TRUE(cpu_interference(stretches, CpuDemand::every_core).disturbs());
}

TEST(CpuInterference, LoadAtTheEndOfOneLongCaseIsNoticed) {
  std::vector<Stretch> stretches(10, {.seconds = 1, .cpu = CpuUse{.own_s = 2, .cpus = 2}});
  stretches.back().cpu = CpuUse{.own_s = 1, .others_s = 1, .cpus = 2};
  EXPECT_TRUE(cpu_interference(stretches, CpuDemand::every_core).disturbs());
}

Stretch second_carrying(double bytes, double socket_bytes = 0) {
  return {
      .seconds = 1,
      .measuring = true,
      .ends_case = true,
      .traffic = Traffic{
          .bytes = bytes, .socket_bytes = socket_bytes, .sockets_are_complete = socket_bytes > 0}};
}

TEST(TrafficInterference, OnlyWhatTheWorkersSocketsDoNotExplainIsForeign) {
  const auto weigh = [](const std::vector<Stretch>& stretches) {
    return traffic_interference(stretches, {metered_nic("eth0", "virtual")},
                                {.over_sockets = true});
  };
  const Interference shared = weigh({second_carrying(50e6, 25e6)});
  EXPECT_TRUE(shared.disturbs());
  EXPECT_THAT(shared.description, HasSubstr("eth0 carried 200"));
  // The controller's messages on a link that is nearly dead; a queue that drains; a closed socket.
  EXPECT_FALSE(weigh({second_carrying(150e3, 100e3)}).disturbs());
  EXPECT_FALSE(weigh({second_carrying(45e6, 50e6), second_carrying(50e6, 45e6)}).disturbs());
  EXPECT_FALSE(weigh({second_carrying(50e6, 50e6), second_carrying(50e6)}).disturbs());
}

TEST(TrafficInterference, OnRdmaItShowsBeforeTheMeasurementOrAgainstTheBenchmarksCount) {
  const std::vector nics = {metered_nic("mlx5_0:1", "infiniband", 400)};
  std::vector stretches = {second_carrying(1e6), second_carrying(48e9)};
  stretches[0].measuring = false;
  EXPECT_FALSE(traffic_interference(stretches, nics, {}).disturbs());
  EXPECT_FALSE(traffic_interference(stretches, nics, {.counted_bytes = 47.5e9}).disturbs());
  EXPECT_TRUE(traffic_interference(stretches, nics, {.counted_bytes = 30e9}).disturbs());
  // A bad cable's repeated packets are no tenant's.
  stretches[1].traffic = Traffic{.bytes = 48e9, .retransmitted = true};
  EXPECT_FALSE(traffic_interference(stretches, nics, {.counted_bytes = 30e9}).disturbs());
  stretches[0].traffic = Traffic{.bytes = 20e9};
  EXPECT_TRUE(traffic_interference(stretches, nics, {}).disturbs());
}

}  // namespace
}  // namespace fabricbench
