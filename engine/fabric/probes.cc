#include "engine/fabric/probes.h"

#include <algorithm>

#include "domain/inventory_terms.h"
#include "engine/fabric/excuses.h"
#include "engine/fabric/grading.h"
#include "engine/fabric/rank_transport.h"
#include "engine/fabric/standards.h"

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

class ProbeReader {
 public:
  ProbeReader(const FabricMap& map, std::span<const pb::Task* const> tasks, ProbeSet& set)
      : map_(map), some_have_gpudirect_(any_used_gpudirect(tasks)), set_(set) {}

  // Adds nothing for a task that says nothing of the fabric.
  void add(const pb::Task& task) {
    std::optional<Probe> probe = place(task);
    if (!probe) {
      return;
    }
    if (task.status() == pb::TASK_STATUS_UNSPECIFIED) {
      set_.probes.push_back(*probe);
      return;
    }
    if (!set_.rules.imported && mark_unusable_ports(*probe)) {
      return;
    }
    if (task.status() == pb::TASK_STATUS_OK) {
      probe->result = read_probe_result(task);
      set_.probes.push_back(*probe);
    } else if (task.status() == pb::TASK_STATUS_FAILED ||
               task.status() == pb::TASK_STATUS_TIMEOUT) {
      probe->broken = true;
      set_.probes.push_back(*probe);
    }
  }

 private:
  // Nothing unless the task joins two of the map's nodes, on one of its rails.
  std::optional<Probe> place(const pb::Task& task) const {
    if (task.nodes_size() != 2 || task.ranks() == 0) {
      return std::nullopt;
    }
    Probe probe;
    probe.task = &task;
    probe.a = map_.find_node(task.nodes(0));
    probe.b = map_.find_node(task.nodes(1));
    probe.rail = static_cast<int>(task.rail());
    if (probe.a == kNone || probe.b == kNone || probe.rail >= map_.rail_count()) {
      return std::nullopt;
    }
    probe.length = map_.length(probe.a, probe.b);
    return probe;
  }

  // Marks each end whose result is down to its agent, its GPU's other users or NCCL's set-up. True
  // if there was one.
  bool mark_unusable_ports(const Probe& probe) {
    bool marked = false;
    for (const pb::Rank& rank : probe.task->rank_details()) {
      const int node = probe.node_of(rank);
      const bool lacks_gpudirect = some_have_gpudirect_ && gpudirect_of(rank) == GpuDirect::unused;
      if (was_kept_from_measuring(rank) || fell_back_to_sockets(map_.node(node), rank) ||
          lacks_gpudirect) {
        set_.unusable_ports[map_.port_index(node, probe.rail)] = true;
        marked = true;
      }
    }
    return marked;
  }

  const FabricMap& map_;
  bool some_have_gpudirect_;
  ProbeSet& set_;
};

bool measured_only_round_trips(const std::vector<Probe>& probes) {
  const auto has_latency = [](const Probe& probe) { return probe.result.latency_us.has_value(); };
  const auto has_rate = [](const Probe& probe) { return probe.gb_per_s() > 0; };
  return std::ranges::any_of(probes, has_latency) && std::ranges::none_of(probes, has_rate);
}

}  // namespace

ProbeSet read_probes(const FabricMap& map, std::span<const pb::Task* const> tasks,
                     const ProbeRules& rules) {
  ProbeSet set{.rules = rules, .unusable_ports = std::vector<bool>(map.port_count())};
  set.probes.reserve(tasks.size());
  ProbeReader reader(map, tasks, set);
  for (const pb::Task* task : tasks) {
    reader.add(*task);
  }
  set.lacks_bandwidth = measured_only_round_trips(set.probes);
  assign_standards(map, set);
  grade_probes(map, set);
  excuse_disturbed_probes(map, set);
  return set;
}

}  // namespace fabricbench
