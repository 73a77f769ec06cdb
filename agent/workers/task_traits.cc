#include "agent/workers/task_traits.h"

#include <algorithm>

#include "domain/flows.h"

namespace fabricbench {

bool spans_nodes(const pb::TaskSpec& task) {
  return task.ranks(0).node() != task.ranks(task.ranks_size() - 1).node();
}

Transport task_transport(const pb::TaskSpec& task) {
  const bool uses_library = task.scope() == pb::SCOPE_COLLECTIVE && !task.has_flow_plan();
  return uses_library ? transport_of(task.backend()) : Transport::none;
}

pb::Backend worker_backend(const pb::TaskSpec& task) {
  if (!task.has_flow_plan() || uses_device_memory(task.controls().transport(), task.flow_plan())) {
    return task.backend();
  }
  return std::ranges::find(all_backends(), Processor::host, &BackendTraits::processor)->backend;
}

bool yields_to_tenants(const pb::TaskSpec& task, const std::string& node) {
  return task.yield_to_tenants() || std::ranges::any_of(task.ranks(), [&](const pb::Rank& rank) {
           return rank.borrowed() && rank.node() == node;
         });
}

bool is_custom_task(const pb::TaskSpec& task, const pb::Inventory& inventory) {
  return std::ranges::count(inventory.custom_benchmarks(), task.benchmark(),
                            &pb::BenchmarkSpec::name) > 0;
}

std::string pinned_interface(const pb::TaskSpec& task, const std::string& node) {
  const auto rank = std::ranges::find(task.ranks(), node, &pb::Rank::node);
  return rank == task.ranks().end() ? "" : rank->interface();
}

bool needs_notice_to_stop(const pb::TaskSpec& task) {
  switch (task_transport(task)) {
    case Transport::nccl:
      // A rank must abort its kernels, or they would write to a peer that has gone.
      return true;
    case Transport::mpi:
    case Transport::none:
      break;
  }
  return false;
}

}  // namespace fabricbench
