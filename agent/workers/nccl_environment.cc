#include "agent/workers/nccl_environment.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "agent/config/nccl_settings.h"
#include "agent/rails/network.h"
#include "agent/workers/task_traits.h"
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

// Leaves NCCL no way to the other rank but through the one NIC.
void pin_nccl(const WorkerSetting& setting, Environment& environment) {
  for (const char* name :
       {"NCCL_CROSS_NIC", "NCCL_IB_MERGE_NICS", "NCCL_NVLS_ENABLE", "NCCL_MNNVL_ENABLE"}) {
    environment[name] = "0";
  }
  for (const char* name : {"NCCL_PXN_DISABLE", "NCCL_P2P_DISABLE", "NCCL_SHM_DISABLE"}) {
    environment[name] = "1";
  }
  // NCCL_NET is forced only for sockets. For an RDMA port the right value depends on the site's
  // plugin, and the worker sees from NCCL's log if it has fallen back to sockets.
  const auto is_port = [&](const std::string& name) {
    return is_rdma_port(setting.inventory, name);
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

}  // namespace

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

void choose_nccl_network(const WorkerSetting& setting, Environment& environment) {
  pass_on_site_settings(setting, environment);
  const auto sockets = task_socket_interfaces(setting);
  const auto ports = task_rdma_ports(setting);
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

}  // namespace fabricbench
