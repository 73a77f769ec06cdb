#include "agent/workers/task_traits.h"

#include <algorithm>

namespace fabricbench {

bool spans_nodes(const pb::TaskSpec& task) {
  return task.ranks(0).node() != task.ranks(task.ranks_size() - 1).node();
}

Transport task_transport(const pb::TaskSpec& task) {
  return task.scope() == pb::SCOPE_COLLECTIVE ? transport_of(task.backend()) : Transport::none;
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
