#include "agent/workers/worker_environment.h"

#include <algorithm>
#include <array>

#include "agent/config/secrets.h"
#include "agent/workers/mpi_environment.h"
#include "agent/workers/nccl_environment.h"
#include "agent/workers/task_traits.h"
#include "domain/backend.h"

namespace fabricbench {

bool is_recorded_variable(const std::string& name) {
  constexpr auto kPrefixes = std::to_array<std::string_view>(
      {"NCCL_", "OMPI_MCA_", "UCX_", "OPENBLAS_", "OMP_", "CUBLAS", "CUDA_VISIBLE_DEVICES",
       "CUDA_MODULE_LOADING", "CUDA_LAUNCH_BLOCKING", "NVIDIA_TF32_OVERRIDE"});
  return std::ranges::any_of(kPrefixes, [&](auto prefix) { return name.starts_with(prefix); }) &&
         !is_secret_name(name);
}

Environment worker_environment(const WorkerSetting& setting, std::uint32_t rank,
                               Environment inherited) {
  const pb::TaskSpec& task = setting.task;
  if (runs_on_host(task.backend())) {
    // The worker pins its own threads, once it is bound to its NUMA node.
    for (const char* name : {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "OMP_DYNAMIC"}) {
      inherited.erase(name);
    }
  }
  if (task.has_flow_plan()) {
    // Verbs use the GID, traffic class and service level that the site gives to NCCL.
    pass_on_site_settings(setting, inherited);
    return inherited;
  }
  const bool is_collective = task.scope() == pb::SCOPE_COLLECTIVE;
  switch (transport_of(task.backend())) {
    case Transport::nccl:
      if (is_collective) {
        set_up_nccl(setting, rank, inherited);
      } else if (spans_nodes(task)) {
        // A distributed custom benchmark.
        choose_nccl_network(setting, inherited);
      }
      break;
    case Transport::mpi:
      if (is_collective) {
        set_up_mpi(setting, inherited);
      }
      break;
    case Transport::none:
      break;
  }
  return inherited;
}

std::optional<std::string> imposed_interfaces(const WorkerSetting& setting) {
  switch (task_transport(setting.task)) {
    case Transport::mpi:
      return mpi_interfaces(setting);
    case Transport::nccl:
    case Transport::none:
      break;
  }
  return std::nullopt;
}

}  // namespace fabricbench
