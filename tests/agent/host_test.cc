#include "agent/health/kernel_log.h"
#include "agent/workers/worker_environment.h"
#include "common/process/child_process.h"
#include "tests/support/runs.h"

namespace fabricbench {
namespace {

TEST(KernelLog, FindsXidsUnderAnyPrefix) {
  const LoggedXid gpu = parse_xid_line("4,99,123,-;NVRM: Xid (PCI:0000:3B:00): 79, pid=1, gone")
                            .value_or(LoggedXid{});
  EXPECT_EQ(gpu.pci_device, "0000:3b:00");
  EXPECT_EQ(gpu.xid.code(), 79);
  EXPECT_TRUE(parse_xid_line("[1.5] nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 12028, Non-fatal")
                  .value_or(LoggedXid{})
                  .xid.nvswitch());
  for (const auto& [word, fatal] : {std::pair("Non-fatal", false), {"Fatal", true}}) {
    const auto sxid =
        parse_xid_line(fmt::format("SXid (PCI:0000:05:00.0): 20034, {}, Link 3", word));
    EXPECT_EQ(sxid.value_or(LoggedXid{}).xid.fatal(), fatal);
  }
  EXPECT_FALSE(parse_xid_line("r8169 eth0: RTL8168h, XID 541, IRQ 130"));
  EXPECT_FALSE(parse_xid_line("NVRM: Xid (PCI:0000:3b:00): soon"));
}

TEST(ChildProcess, KeepsOnlyTheEndOfAFlood) {
  ChildProcess child({"sh", "-c", "yes | head -c 3000000; printf 'end\\033'; exit 4"},
                     current_environment());
  while (!child.exited()) {
    child.service();
  }
  EXPECT_EQ(child.describe_exit(), "exited with status 4");
  EXPECT_LE(child.output_tail().size(), 4096);
  EXPECT_TRUE(child.output_tail().ends_with("end?"));
}

TEST(WorkerEnvironment, PinsNcclToExactlyTheChosenPorts) {
  pb::Run run =
      plan_whole_run(test_run("benchmarks: [{name: all_reduce, params: {algorithm: ring}}]", 2, 1));
  pb::Inventory& inventory = inventory_at(run, 0);
  inventory.add_nics()->set_name("mlx5_1:1");
  inventory.mutable_nics(0)->set_kind("infiniband");
  inventory.add_interfaces("mlx5_1:1");
  inventory.add_interfaces("eth0");
  const Environment environment = worker_environment(
      {.options = {}, .inventory = inventory, .task = task_spec(run.manifest(), run.tasks(0))}, 0,
      {{"NCCL_PROTO", "Simple"}});
  EXPECT_EQ(environment.at("NCCL_IB_HCA"), "=mlx5_1:1");
  EXPECT_EQ(environment.at("NCCL_SOCKET_IFNAME"), "=eth0");
  EXPECT_EQ(environment.at("NCCL_ALGO"), "Ring");
  EXPECT_EQ(environment.at("NCCL_PROTO"), "Simple");
  EXPECT_FALSE(environment.contains("NCCL_HOSTID"));
}

}  // namespace
}  // namespace fabricbench
