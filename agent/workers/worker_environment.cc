#include "agent/workers/worker_environment.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "agent/config/nccl_settings.h"
#include "agent/config/secrets.h"
#include "agent/rails/network.h"
#include "common/error.h"
#include "common/text.h"
#include "domain/inventory_terms.h"

namespace fabricbench {
namespace {

// NCCL gives a send and receive between two nodes 2 channels, each with 8 chunks of 128 KiB in
// flight, which is too little for a 400 Gbit/s port. Both ends must have the same values, so these
// are sized for 800 Gbit/s whatever the port. NCCL cuts the channels of one peer down to the number
// for all peers, and a chunk down to an eighth of its 4 MiB buffer.
constexpr const char* kProbeChannels = "8";
constexpr const char* kProbeChunkBytes = "524288";

// A probe's own rail, or else the agent's --interface values.
std::vector<std::string> named_interfaces(const WorkerSetting& setting) {
  const std::string pinned = pinned_interface(setting.task, setting.options.name);
  if (pinned.empty()) {
    return to_vector(setting.inventory.interfaces());
  }
  if (std::ranges::count(setting.inventory.rails(), pinned, &pb::Rail::interface) == 0) {
    fail(ErrorKind::failed, "{} is not one of this node's rails", printable(pinned));
  }
  // Agents on one host that named no interface meet on loopback, as in any other task.
  const bool on_loopback = setting.task.loopback() && setting.inventory.interfaces().empty();
  return on_loopback ? std::vector<std::string>{} : std::vector{pinned};
}

// Those of them that a library can be told to use. For EFA it takes the devices nearest to the GPU.
std::vector<std::string> task_interfaces(const WorkerSetting& setting) {
  std::vector<std::string> names = named_interfaces(setting);
  std::erase_if(names, [&](const std::string& name) {
    return is_efa(find_nic(setting.inventory, name).value_or(pb::Nic()));
  });
  return names;
}

// The rails that are RDMA ports with a name that NCCL takes.
std::vector<std::string> verbs_rails(const pb::Inventory& inventory) {
  std::vector<std::string> names;
  for (const pb::Rail& rail : inventory.rails()) {
    if (const auto nic = find_nic(inventory, rail.interface());
        nic && is_rdma(*nic) && !is_efa(*nic)) {
      names.push_back(nic->name());
    }
  }
  return names;
}

// A worker in a container does not see the host's nccl.conf, so it is given what that says of the
// network. Without a word from the site, NCCL is kept off the ports that are no rails.
void pass_on_site_settings(const WorkerSetting& setting, Environment& environment) {
  const pb::Inventory& inventory = setting.inventory;
  for (const auto& [name, value] : inventory.environment()) {
    if (name.starts_with("NCCL_IB_")) {
      environment.try_emplace(name, value);
    }
  }
  if (const auto file = lookup(inventory.environment(), "NCCL_TOPO_FILE")) {
    environment["NCCL_TOPO_FILE"] = path_on_host(setting.options.host_root, *file);
  }
  const auto rails = verbs_rails(inventory);
  if (!rails.empty() &&
      std::cmp_less(rails.size(), std::ranges::count_if(inventory.nics(), is_rdma))) {
    environment.try_emplace("NCCL_IB_HCA", "=" + join(rails, ","));
  }
}

std::vector<std::string> chosen_interfaces(const WorkerSetting& setting, bool rdma) {
  std::vector<std::string> names;
  for (const std::string& name : task_interfaces(setting)) {
    const auto nic = find_nic(setting.inventory, name);
    if ((nic && is_rdma(*nic)) == rdma) {
      names.push_back(name);
    }
  }
  return names;
}

bool spans_nodes(const pb::TaskSpec& task) {
  return task.ranks(0).node() != task.ranks(task.ranks_size() - 1).node();
}

// Leaves NCCL no way to the other rank but through the one NIC.
void pin_nccl(const WorkerSetting& setting, Environment& environment) {
  for (const char* name :
       {"NCCL_CROSS_NIC", "NCCL_IB_MERGE_NICS", "NCCL_NVLS_ENABLE", "NCCL_MNNVL_ENABLE"}) {
    environment[name] = "0";
  }
  for (const char* name : {"NCCL_PXN_DISABLE", "NCCL_P2P_DISABLE", "NCCL_SHM_DISABLE"}) {
    environment[name] = "1";
  }
  // An RDMA port is not forced likewise: plugins have names of their own, and the log shows a
  // fall-back.
  const auto is_port = [&](const std::string& name) {
    return is_rdma(find_nic(setting.inventory, name).value_or(pb::Nic()));
  };
  if (std::ranges::none_of(named_interfaces(setting), is_port)) {
    environment["NCCL_NET"] = "Socket";
    return;
  }
  for (const auto& [name, value] : {std::pair("NCCL_NCHANNELS_PER_NET_PEER", kProbeChannels),
                                    {"NCCL_MIN_P2P_NCHANNELS", kProbeChannels},
                                    {"NCCL_P2P_NET_CHUNKSIZE", kProbeChunkBytes}}) {
    environment.try_emplace(name, lookup(setting.inventory.environment(), name).value_or(value));
  }
}

void choose_nccl_network(const WorkerSetting& setting, Environment& environment) {
  pass_on_site_settings(setting, environment);
  const auto sockets = chosen_interfaces(setting, false);
  const auto ports = chosen_interfaces(setting, true);
  // Without the leading "=", mlx5_1 would match mlx5_10 too.
  if (!sockets.empty()) {
    environment["NCCL_SOCKET_IFNAME"] = "=" + join(sockets, ",");
  } else if (setting.task.loopback()) {
    environment.try_emplace("NCCL_SOCKET_IFNAME", "=lo");
  }
  if (!ports.empty()) {
    environment["NCCL_IB_HCA"] = "=" + join(ports, ",");
  }
  if (!pinned_interface(setting.task, setting.options.name).empty()) {
    pin_nccl(setting, environment);
  }
  // NCCL refuses two ranks on one GPU unless they seem to be on different hosts.
  if (setting.options.share_gpu) {
    environment["NCCL_HOSTID"] = setting.options.name;
  }
}

void set_up_nccl(const WorkerSetting& setting, std::uint32_t rank, Environment& environment) {
  choose_nccl_network(setting, environment);
  if (setting.task.controls().algorithm() != "auto") {
    environment["NCCL_ALGO"] = setting.task.controls().algorithm() == "ring" ? "Ring" : "Tree";
  }
  // The worker reads this log to learn which network was really used.
  environment["NCCL_DEBUG"] = "INFO";
  environment["NCCL_DEBUG_SUBSYS"] = "INIT,NET";
  environment["NCCL_DEBUG_FILE"] = setting.scratch_directory / fmt::format("nccl-{}.log", rank);
  // It would open a fixed port, which a tenant's job on this node may hold.
  environment.try_emplace("NCCL_RAS_ENABLE", "0");
}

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

  const auto ports = chosen_interfaces(setting, true);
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

}  // namespace

std::string pinned_interface(const pb::TaskSpec& task, const std::string& node) {
  const auto rank = std::ranges::find(task.ranks(), node, &pb::Rank::node);
  return rank == task.ranks().end() ? "" : rank->interface();
}

bool is_recorded_variable(const std::string& name) {
  constexpr auto kPrefixes = std::to_array<std::string_view>(
      {"NCCL_", "OMPI_MCA_", "UCX_", "OPENBLAS_", "OMP_", "CUBLAS", "CUDA_VISIBLE_DEVICES",
       "CUDA_MODULE_LOADING", "CUDA_LAUNCH_BLOCKING", "NVIDIA_TF32_OVERRIDE"});
  return std::ranges::any_of(kPrefixes, [&](auto prefix) { return name.starts_with(prefix); }) &&
         !is_secret_name(name);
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

Environment worker_environment(const WorkerSetting& setting, std::uint32_t rank,
                               Environment inherited) {
  if (setting.task.backend() == pb::BACKEND_CPU) {
    // The worker pins its own threads, once it is bound to its NUMA node.
    for (const char* name : {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "OMP_DYNAMIC"}) {
      inherited.erase(name);
    }
  }
  if (setting.task.scope() == pb::SCOPE_COLLECTIVE && setting.task.backend() == pb::BACKEND_CUDA) {
    set_up_nccl(setting, rank, inherited);
  } else if (setting.task.scope() == pb::SCOPE_COLLECTIVE) {
    set_up_mpi(setting, inherited);
  } else if (setting.task.backend() == pb::BACKEND_CUDA && spans_nodes(setting.task)) {
    // A distributed custom benchmark.
    choose_nccl_network(setting, inherited);
  }
  return inherited;
}

}  // namespace fabricbench
