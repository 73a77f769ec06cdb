#include "engine/fabric/unusable_ends.h"

#include <algorithm>

#include "domain/inventory_terms.h"
#include "engine/fabric/rank_transport.h"

namespace fabricbench {
namespace {

// NCCL used TCP for a rank that was pinned to an RDMA port.
bool fell_back_to_sockets(const pb::Node& node, const pb::Rank& rank) {
  return used_sockets(rank) &&
         std::ranges::any_of(node.inventory().nics(), [&](const pb::Nic& nic) {
           return is_rdma(nic) && nic.name() == rank.interface();
         });
}

// Its agent was lost or interrupted, or would not run it.
bool was_kept_from_measuring(const pb::Rank& rank) {
  // An agent that reports at all gives the elapsed time.
  const bool agent_was_lost = !rank.has_elapsed_s();
  return agent_was_lost || rank.interrupted() || rank.yielded() ||
         rank.status() == pb::TASK_STATUS_SKIPPED || rank.status() == pb::TASK_STATUS_UNSUPPORTED;
}

bool any_used_gpudirect(std::span<const pb::Task* const> tasks) {
  return std::ranges::any_of(tasks, [](const pb::Task* task) {
    return std::ranges::count(task->rank_details(), GpuDirect::used, gpudirect_of) > 0;
  });
}

}  // namespace

UnusableEnds::UnusableEnds(std::span<const pb::Task* const> tasks)
    : some_have_gpudirect_(any_used_gpudirect(tasks)) {}

bool UnusableEnds::mark(const FabricMap& map, const pb::Task& task,
                        std::vector<bool>& ports) const {
  bool marked = false;
  for (const pb::Rank& rank : task.rank_details()) {
    const int node = map.find_node(rank.node());
    const bool lacks_gpudirect = some_have_gpudirect_ && gpudirect_of(rank) == GpuDirect::unused;
    if (was_kept_from_measuring(rank) || fell_back_to_sockets(map.node(node), rank) ||
        lacks_gpudirect) {
      ports[map.port_index(node, static_cast<int>(task.rail()))] = true;
      marked = true;
    }
  }
  return marked;
}

}  // namespace fabricbench
