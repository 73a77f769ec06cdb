#include "tests/support/synthetic_node.h"

#include <fmt/format.h>

#include "common/clock/clock.h"
#include "common/version.h"

namespace fabricbench {

pb::FromAgent synthetic_hello(const std::string& name, int rails) {
  pb::FromAgent message;
  pb::Hello& hello = *message.mutable_hello();
  hello.set_instance(name);
  hello.set_protocol(kAgentProtocol);
  hello.set_unix_ms(now_unix_ms());
  hello.mutable_node()->set_name(name);
  pb::Inventory& inventory = *hello.mutable_node()->mutable_inventory();
  inventory.set_hostname(name);
  inventory.set_host_id(name);
  inventory.set_network_id(name);
  inventory.set_backend(pb::BACKEND_CUDA);
  inventory.mutable_cpu()->add_numa_nodes()->set_cores(64);
  inventory.mutable_versions()->insert(
      {{"fabricbench", build_version()}, {"driver", "570.1"}, {"nccl", "2.27.7"}});
  for (int index = 0; index < 8; ++index) {
    pb::Gpu& gpu = *inventory.add_gpus();
    gpu.set_index(index);
    gpu.set_uuid(fmt::format("GPU-{:0>34}-{}", name, index));
    gpu.set_model("synthetic");
    gpu.set_pci_address(fmt::format("0000:{:02x}:00.0", 16 * index));
    gpu.set_serial(fmt::format("{}{:08}", name, index));
    gpu.set_memory_bytes(80ULL << 30U);
    pb::Nic& nic = *inventory.add_nics();
    nic.set_name(fmt::format("mlx5_{}:1", index));
    nic.set_kind("infiniband");
    nic.set_up(true);
    nic.set_speed_gbit_per_s(400);
    if (index < rails) {
      pb::Rail& rail = *inventory.add_rails();
      rail.set_interface(nic.name());
      rail.set_gpu(index);
    }
  }
  return message;
}

pb::FromAgent synthetic_report(const pb::TaskSpec& task, const std::string& node) {
  pb::FromAgent message;
  message.set_attempt(task.attempt());
  for (const pb::Rank& rank : task.ranks()) {
    if (rank.node() != node) {
      continue;
    }
    pb::RankReport& report = *message.mutable_report()->add_ranks();
    (*report.mutable_rank() = rank).set_status(pb::TASK_STATUS_OK);
    report.mutable_rank()->set_elapsed_s(1);
    for (int index = 0; index < task.cases_size(); ++index) {
      pb::Point& point = *report.add_points();
      point.set_case_index(index);
      *point.mutable_params() = task.cases(index).params();
      point.set_wrong(0);
      point.add_rank_times_us(1000);
      point.mutable_sampling()->set_samples(30);
      point.mutable_samples_us()->Resize(30, 1000.0 / 3);
      const double scatter =
          1 + (static_cast<double>(std::hash<std::string>()(rank.gpu_uuid()) % 1000) / 1e5);
      auto& metrics = *point.mutable_metrics();
      metrics.insert({{"time_us", 1000 / scatter},
                      {"time_ci_low_us", 999 / scatter},
                      {"time_ci_high_us", 1001 / scatter},
                      {"spread_percent", scatter}});
      const bool is_gemm = task.benchmark() == "gemm";
      metrics[is_gemm ? "tflops" : "bandwidth_gb_per_s"] = (is_gemm ? 700 : 46) * scatter;
    }
  }
  return message;
}

}  // namespace fabricbench
