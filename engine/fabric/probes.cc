#include "engine/fabric/probes.h"

#include <algorithm>

#include "domain/inventory_terms.h"
#include "domain/params.h"
#include "engine/fabric/disturbed.h"
#include "engine/fabric/standards.h"

namespace fabricbench {
namespace {

// A mean this far under the median comes from stalls, and stands for the probe.
constexpr double kStalledMeanShare = 0.8;

bool lacks_gpudirect(const pb::Rank& rank) {
  return lookup(rank.conditions(), "gpudirect") == "no";
}

// The rank's result is down to its agent, its GPU's other users or NCCL's set-up.
bool says_nothing(const pb::Node& node, const pb::Rank& rank, bool gpudirect_is_usual) {
  // Only an agent that reports gives the time.
  const bool lost = !rank.has_elapsed_s();
  return lost || rank.interrupted() || rank.yielded() || rank.status() == pb::TASK_STATUS_SKIPPED ||
         rank.status() == pb::TASK_STATUS_UNSUPPORTED || fell_back_to_sockets(node, rank) ||
         (gpudirect_is_usual && lacks_gpudirect(rank));
}

void read_directions(Probe& probe) {
  for (const pb::Point& point : probe.task->points()) {
    const auto& metrics = point.metrics();
    if (const auto latency = lookup(metrics, "latency_us")) {
      probe.latency_us = latency;
    }
    const auto rate = lookup(metrics, "bandwidth_gb_per_s");
    const auto direction = point.params().find("direction");
    if (!rate || direction == point.params().end()) {
      continue;
    }
    const bool forward = direction->second.text() == "forward";
    const double mean = lookup(metrics, "mean_bandwidth_gb_per_s").value_or(*rate);
    const bool stalled = mean < kStalledMeanShare * *rate;
    double& best = forward ? probe.forward_gb_per_s : probe.reverse_gb_per_s;
    if (const double reading = stalled ? mean : *rate; reading > best) {
      best = reading;
      (forward ? probe.mean_forward_gb_per_s : probe.mean_reverse_gb_per_s) = mean;
      probe.unsteady |= stalled;
    }
  }
  // A job may ask for one direction alone.
  if (probe.forward_gb_per_s == 0 || probe.reverse_gb_per_s == 0) {
    probe.forward_gb_per_s = probe.reverse_gb_per_s =
        probe.forward_gb_per_s + probe.reverse_gb_per_s;
    probe.mean_forward_gb_per_s = probe.mean_reverse_gb_per_s =
        probe.mean_forward_gb_per_s + probe.mean_reverse_gb_per_s;
  }
}

// False if the task says nothing of the fabric.
bool read_outcome(const Layout& layout, bool gpudirect_is_usual, Probe& probe, ProbeSet& set) {
  const pb::Task& task = *probe.task;
  if (task.status() == pb::TASK_STATUS_UNSPECIFIED) {
    return true;
  }
  bool usable = true;
  for (const pb::Rank& rank : task.rank_details()) {
    const int node = rank.node() == task.nodes(0) ? probe.a : probe.b;
    if (!set.rules.imported && says_nothing(layout.node(node), rank, gpudirect_is_usual)) {
      set.unusable_ports[layout.port_index(node, probe.rail)] = true;
      usable = false;
    }
  }
  probe.broken =
      task.status() == pb::TASK_STATUS_FAILED || task.status() == pb::TASK_STATUS_TIMEOUT;
  if (task.status() != pb::TASK_STATUS_OK) {
    return usable && probe.broken;
  }
  if (!set.rules.imported) {
    read_directions(probe);
  } else if (const pb::Point* point = largest_point(task)) {
    probe.forward_gb_per_s = probe.reverse_gb_per_s =
        lookup(point->metrics(), "busbw_gb_per_s").value_or(0);
  }
  return usable;
}

}  // namespace

bool fell_back_to_sockets(const pb::Node& node, const pb::Rank& rank) {
  if (lookup(rank.conditions(), "network") != "Socket") {
    return false;
  }
  return std::ranges::any_of(node.inventory().nics(), [&](const pb::Nic& nic) {
    return is_rdma(nic) && nic.name() == rank.interface();
  });
}

ProbeSet read_probes(const Layout& layout, std::span<const pb::Task* const> tasks,
                     const ProbeRules& rules) {
  ProbeSet set{.rules = rules, .unusable_ports = std::vector<bool>(layout.port_count())};
  const bool gpudirect_is_usual = std::ranges::any_of(tasks, [](const pb::Task* task) {
    return std::ranges::any_of(task->rank_details(), [](const pb::Rank& rank) {
      return lookup(rank.conditions(), "gpudirect") == "yes";
    });
  });
  set.probes.reserve(tasks.size());
  for (const pb::Task* task : tasks) {
    if (task->nodes_size() != 2 || task->ranks() == 0) {
      continue;
    }
    Probe probe;
    probe.task = task;
    probe.a = layout.find_node(task->nodes(0));
    probe.b = layout.find_node(task->nodes(1));
    probe.rail = static_cast<int>(task->rail());
    if (probe.a != kNone && probe.b != kNone && probe.rail < layout.rail_count() &&
        read_outcome(layout, gpudirect_is_usual, probe, set)) {
      probe.length = layout.length(probe.a, probe.b);
      set.probes.push_back(probe);
    }
  }
  const auto has_latency = [](const Probe& probe) { return probe.latency_us.has_value(); };
  const auto has_rate = [](const Probe& probe) { return probe.gb_per_s() > 0; };
  set.lacks_bandwidth =
      std::ranges::any_of(set.probes, has_latency) && std::ranges::none_of(set.probes, has_rate);
  grade_probes(layout, set);
  excuse_disturbed_probes(layout, set);
  return set;
}

}  // namespace fabricbench
