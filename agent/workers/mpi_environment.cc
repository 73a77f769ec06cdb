#include "agent/workers/mpi_environment.h"

#include <fmt/format.h>

#include <algorithm>

#include "agent/rails/network.h"
#include "agent/workers/task_traits.h"
#include "common/text.h"
#include "domain/inventory_terms.h"

namespace fabricbench {

void set_up_mpi(const WorkerSetting& setting, Environment& environment) {
  // An agent started by srun or mpirun must not pass its own launch on to the ranks.
  std::erase_if(environment, [](const auto& variable) {
    return variable.first.starts_with("PMI") || variable.first.starts_with("SLURM_") ||
           (variable.first.starts_with("OMPI_") && !variable.first.starts_with("OMPI_MCA_"));
  });
  const auto force = [&](const char* name, const std::string& value) {
    environment[fmt::format("OMPI_MCA_{}", name)] = value;
  };
  const auto suggest = [&](const char* name, const std::string& value) {
    environment.try_emplace(fmt::format("OMPI_MCA_{}", name), value);
  };
  // Without this, each process runs alone as rank 0 of 1.
  force("schizo", "ompi");
  environment["PMIX_MCA_gds"] = "hash";
  environment["TMPDIR"] = setting.scratch_directory;
  force("btl_vader_backing_directory", setting.shared_memory_directory);

  const auto ports = task_rdma_ports(setting);
  if (!ports.empty()) {
    environment["UCX_NET_DEVICES"] = join(ports, ",");
    force("pml", "ucx");
  } else if (!spans_nodes(setting.task)) {
    force("pml", "ob1");
    force("btl", "self,vader");
  } else if (const auto interfaces = mpi_interfaces(setting)) {
    force("pml", "ob1");
    force("btl", "self,vader,tcp");
    environment.erase("OMPI_MCA_btl_tcp_if_exclude");
    force("btl_tcp_if_include", *interfaces);
  }
  // With OpenMPI's small defaults, identical pairs of nodes differ by a factor of two.
  for (const char* limit :
       {"btl_tcp_eager_limit", "btl_tcp_rndv_eager_limit", "btl_tcp_max_send_size"}) {
    suggest(limit, "8388608");
  }
  suggest("mpi_yield_when_idle", "1");
  if (const std::string& algorithm = setting.task.controls().algorithm(); algorithm != "auto") {
    force("coll_tuned_use_dynamic_rules", "1");
    force("coll_tuned_allreduce_algorithm", algorithm == "ring" ? "ring" : "recursive_doubling");
    force("coll_tuned_allgather_algorithm", "ring");
    force("coll_tuned_reduce_scatter_algorithm", "ring");
  }
}

std::optional<std::string> mpi_interfaces(const WorkerSetting& setting) {
  if (!spans_nodes(setting.task)) {
    return "shared memory";
  }
  if (const auto names = task_interfaces(setting); !names.empty()) {
    return join(names, ",");
  }
  if (setting.task.loopback()) {
    return "lo";
  }
  if (const auto own = lookup(setting.inventory.environment(), "OMPI_MCA_btl_tcp_if_include")) {
    return own;
  }
  // OpenMPI finds an RDMA fabric by itself. Over TCP it would try every interface, and hang on a
  // container bridge whose address every node has.
  const bool has_rdma = std::ranges::any_of(setting.inventory.rails(), [&](const pb::Rail& rail) {
    const auto nic = find_nic(setting.inventory, rail.interface());
    return nic && is_rdma(*nic) && nic->up();
  });
  return has_rdma ? std::nullopt : default_interface(setting.options.controller);
}

}  // namespace fabricbench
