#include "controller/history/passed_checks.h"

#include <algorithm>
#include <limits>

#include "engine/analysis/readings.h"
#include "engine/analysis/retests.h"
#include "engine/analysis/standard.h"

namespace fabricbench {
namespace {

constexpr double kUnbounded = std::numeric_limits<double>::infinity();

// A task runs by iterations or by a budget, and the figure that it was not given is read off its
// points. A point that is not timed has no use for a budget.
Figures task_effort(const pb::Task& task) {
  const pb::Controls& controls = task.controls();
  double fewest_samples = kUnbounded;
  double shortest_s = kUnbounded;
  for (const pb::Point& point : task.points()) {
    const auto samples = static_cast<double>(point.sampling().samples());
    fewest_samples = std::min(fewest_samples, std::max(1.0, samples));
    if (samples > 0) {
      const auto elapsed_ms = point.finished_unix_ms() - point.started_unix_ms();
      shortest_s = std::min(shortest_s, static_cast<double>(elapsed_ms) / 1e3);
    }
  }
  const bool is_timed = shortest_s < kUnbounded;
  return {
      {figure::kNodes, task.nodes_size()},
      {figure::kRanks, task.ranks()},
      {figure::kIterations, controls.has_iterations() ? controls.iterations() : fewest_samples},
      {figure::kBudget, is_timed && !controls.has_iterations() ? controls.budget_s() : shortest_s}};
}

Figures with_duration(Figures figures, const Params& params) {
  if (const auto duration = lookup(params, figure::kDuration)) {
    figures[figure::kDuration] = duration->number();
  }
  return figures;
}

// Every judgement must have been met. Of several limits on one metric, the strictest counts.
void add_limits(const google::protobuf::RepeatedPtrField<pb::Judgement>& judgements,
                Figures& figures) {
  for (const pb::Judgement& judgement : judgements) {
    const double limit = judgement.limit();
    figures[judgement.metric()] = judgement.measured();
    if (limit <= judgement.measured()) {
      double& floor = figures.try_emplace(floor_of(judgement.metric()), limit).first->second;
      floor = std::max(floor, limit);
    }
    if (limit >= judgement.measured()) {
      double& ceiling = figures.try_emplace(ceiling_of(judgement.metric()), limit).first->second;
      ceiling = std::min(ceiling, limit);
    }
  }
}

// A probe is judged by its bandwidth. Its latency has no limit, and nor has a flow under load.
std::vector<PassedCheck> passed_by_probe(const pb::Run& run, const pb::Task& probe) {
  double slower_gb_per_s = kUnbounded;
  bool is_judged = probe.under_load() && !probe.missed_gate();
  for (const pb::Point& point : probe.points()) {
    if (const auto rate = lookup(point.metrics(), figure::kBandwidth)) {
      slower_gb_per_s = std::min(slower_gb_per_s, *rate);
      is_judged = is_judged || (!point.judgements().empty() && !probe.under_load());
    }
  }
  if (!is_judged || slower_gb_per_s == kUnbounded ||
      std::ranges::any_of(probe.points(), falls_short)) {
    return {};
  }
  Figures figures = probe_settings(run, probe);
  figures[figure::kBandwidth] = slower_gb_per_s;
  const bool is_direct = std::ranges::all_of(probe.rank_details(), [](const pb::Rank& rank) {
    return lookup(rank.conditions(), "gpudirect") == "yes";
  });
  figures[figure::kGpuDirect] = is_direct ? 1 : 0;
  return {{probe_check(probe), probe_check(probe), figures, was_disturbed(probe)}};
}

void add_passed_by_point(const pb::Task& task, const pb::Point& point, const Figures& effort,
                         std::vector<PassedCheck>& passed) {
  Figures figures = with_duration(effort, point.params());
  figures.insert(point.metrics().begin(), point.metrics().end());
  const Params params = without_effort(point.params(), point);
  if (point.has_wrong() && point.wrong() == 0) {
    passed.push_back(
        {output_check(task, point, params), output_check(task, point, point.params()), figures});
  }
  const bool is_in_doubt =
      falls_short(point) || std::ranges::any_of(point.judgements(), is_marginal);
  if (!point.judgements().empty() && !is_in_doubt && !point.informational()) {
    add_limits(point.judgements(), figures);
    passed.push_back({speed_check(task, point, params), speed_check(task, point, point.params()),
                      figures, was_disturbed(task, point)});
  }
}

}  // namespace

std::vector<PassedCheck> checks_passed_by(const pb::Run& run, const pb::Task& task) {
  if (task.status() != pb::TASK_STATUS_OK) {
    return {};
  }
  if (task.has_rail()) {
    return passed_by_probe(run, task);
  }
  const Figures effort = task_effort(task);
  std::vector<PassedCheck> passed = {{task_check(task), task_check(task), effort}};
  for (const pb::Case& each : cases_of(run, task)) {
    passed.push_back({workload_check(task, without_effort(each.params())),
                      workload_check(task, each.params()), with_duration(effort, each.params())});
  }
  for (const pb::Point& point : task.points()) {
    add_passed_by_point(task, point, effort, passed);
  }
  for (const pb::Scaling& entry : run.scaling()) {
    if (entry.task() == task.id() && !entry.judgements().empty() &&
        std::ranges::all_of(entry.judgements(), &pb::Judgement::met)) {
      Figures figures = effort;
      add_limits(entry.judgements(), figures);
      const std::string check = scaling_check(task, entry.params());
      passed.push_back({check, check, figures, was_disturbed(task)});
    }
  }
  return passed;
}

}  // namespace fabricbench
