#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "controller/analysis/passes.h"

namespace fabricbench {
namespace {

// One node never touches the network. Two can beat their NICs when each has several ranks, since
// NCCL's other algorithms reduce inside a node first; a ring does not. alltoall's metric counts
// only what leaves a node.
int fewest_fair_nodes(const pb::Task& task, const std::string& metric) {
  const bool like_a_ring = task.controls().algorithm() == "ring" || metric == "offnode_gb_per_s" ||
                           task.ranks() == static_cast<std::uint32_t>(task.nodes_size());
  return like_a_ring ? 2 : 4;
}

void add_scaling_series(Analysis& analysis, const std::vector<const pb::Task*>& series) {
  const std::string& metric = analysis.benchmark(*series.front()).scaling_metric();
  // The smallest fair size that was planned: if it failed, another must not quietly take its place.
  const auto first = std::ranges::find_if(series, [&](const pb::Task* task) {
    return analysis.benchmark(*task).runs_alone() ||
           task->nodes_size() >= fewest_fair_nodes(*task, metric);
  });
  if (first == series.end() && analysis.step(*series.front()).optional()) {
    analysis.note(series.front()->benchmark() + " has too few nodes for a scaling efficiency");
    return;
  }
  if (first == series.end() || (*first)->status() != pb::TASK_STATUS_OK) {
    analysis.unmeasured(
        fmt::format("{} has no scaling efficiency: that needs a result on {} nodes as its baseline",
                    series.front()->benchmark(), fewest_fair_nodes(*series.back(), metric)));
    return;
  }
  const pb::Task& baseline = **first;
  for (const pb::Task* task : std::span(first, series.end())) {
    for (const pb::Point& point : task->points()) {
      const auto match =
          std::ranges::find(baseline.points(), point.case_index(), &pb::Point::case_index);
      if (task->status() != pb::TASK_STATUS_OK || match == baseline.points().end()) {
        continue;
      }
      pb::Scaling& entry = *analysis.run().add_scaling();
      entry.set_benchmark(task->benchmark());
      entry.set_task(task->id());
      entry.set_nodes(task->nodes_size());
      entry.set_baseline_nodes(baseline.nodes_size());
      entry.set_metric(metric);
      entry.set_value(point.metrics().at(metric));
      entry.set_baseline_value(match->metrics().at(metric));
      entry.set_efficiency(entry.value() / entry.baseline_value());
      entry.set_denominator(fmt::format("{} on {} nodes ({} ranks), algorithm {}", metric,
                                        baseline.nodes_size(), baseline.ranks(),
                                        baseline.controls().algorithm()));
      *entry.mutable_params() = point.params();
    }
  }
}

}  // namespace

void compute_scaling(Analysis& analysis) {
  std::map<std::pair<std::uint32_t, pb::Backend>, std::vector<const pb::Task*>> series;
  for (const pb::Task& task : analysis.run().tasks()) {
    if (analysis.step(task).placement() == pb::PLACEMENT_SCALING && task.ranks() > 0) {
      series[{task.step(), task.backend()}].push_back(&task);
    }
  }
  for (const auto& [key, tasks] : series) {
    add_scaling_series(analysis, tasks);
  }
}

}  // namespace fabricbench
