#include "controller/history/passed_checks.h"

#include <algorithm>
#include <limits>

#include "domain/result_keys.h"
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
  return {{pb::FIGURE_KIND_NODE_COUNT, task.nodes_size()},
          {pb::FIGURE_KIND_RANK_COUNT, task.ranks()},
          {pb::FIGURE_KIND_ITERATIONS,
           controls.has_iterations() ? controls.iterations() : fewest_samples},
          {pb::FIGURE_KIND_BUDGET_S,
           is_timed && !controls.has_iterations() ? controls.budget_s() : shortest_s}};
}

Figures with_duration(Figures figures, const Params& params) {
  if (const auto duration = lookup(params, param_key::kDuration)) {
    figures[duration_figure()] = duration->number();
  }
  return figures;
}

// Every judgement must have been met. Of several limits on one metric, the strictest counts.
void add_limits(const google::protobuf::RepeatedPtrField<pb::Judgement>& judgements,
                Figures& figures) {
  for (const pb::Judgement& judgement : judgements) {
    const double limit = judgement.limit();
    figures[value_of(judgement.metric())] = judgement.measured();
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
  bool has_judged_rate = false;
  for (const pb::Point& point : probe.points()) {
    if (const auto rate = lookup(point.metrics(), metric_key::kBandwidth)) {
      slower_gb_per_s = std::min(slower_gb_per_s, *rate);
      has_judged_rate |= !point.judgements().empty();
    }
  }
  const bool counts = probe.under_load() ? !probe.missed_gate() : has_judged_rate;
  // With routes, a probe may have room for a flow in only one direction.
  const auto& flows = probe.flow_plan().flows();
  const bool lacks_a_direction =
      !flows.empty() && std::ranges::count(flows, !flows[0].reverse(), &pb::Flow::reverse) == 0;
  if (!counts || lacks_a_direction || slower_gb_per_s == kUnbounded ||
      std::ranges::any_of(probe.points(), falls_short)) {
    return {};
  }
  Figures figures = probe_settings(run, probe);
  figures[pb::FIGURE_KIND_BANDWIDTH_GB_PER_S] = slower_gb_per_s;
  figures[pb::FIGURE_KIND_USES_COLLECTIVE_LIBRARY] = probe.has_flow_plan() ? 0 : 1;
  for (const pb::Point& point : probe.points()) {
    if (const auto percent = lookup(point.metrics(), metric_key::kPacketLoss)) {
      double& most = figures[pb::FIGURE_KIND_PACKET_LOSS_PERCENT];
      most = std::max(most, *percent);
    }
  }
  const bool is_direct = std::ranges::all_of(probe.rank_details(), [](const pb::Rank& rank) {
    return lookup(rank.conditions(), "gpudirect") == "yes";
  });
  figures[pb::FIGURE_KIND_GPUDIRECT] = is_direct ? 1 : 0;
  return {{.check = probe_check(probe), .figures = figures, .disturbed = was_disturbed(probe)}};
}

void add_passed_by_point(const pb::Task& task, const pb::Point& point,
                         const pb::BenchmarkSpec& benchmark, const Figures& effort,
                         std::vector<PassedCheck>& passed) {
  Figures figures = with_duration(effort, point.params());
  for (const auto& [metric, value] : point.metrics()) {
    figures[value_of(metric)] = value;
  }
  const Params params = without_effort(point, benchmark);
  if (point.has_wrong() && point.wrong() == 0) {
    passed.push_back({.check = output_check(task, point, params), .figures = figures});
  }
  const bool is_in_doubt =
      falls_short(point) || std::ranges::any_of(point.judgements(), is_marginal);
  if (!point.judgements().empty() && !is_in_doubt && !point.informational()) {
    add_limits(point.judgements(), figures);
    passed.push_back({.check = speed_check(task, point, params),
                      .figures = figures,
                      .disturbed = was_disturbed(task, point)});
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
  std::vector<PassedCheck> passed = {{.check = task_check(task), .figures = effort}};
  for (const pb::Case& each : cases_of(run, task)) {
    passed.push_back({.check = case_check(task, without_effort(each.params())),
                      .figures = with_duration(effort, each.params())});
  }
  for (const pb::Point& point : task.points()) {
    add_passed_by_point(task, point, benchmark_of(run, task), effort, passed);
  }
  for (const pb::Scaling& entry : run.scaling()) {
    if (entry.task() == task.id() && !entry.judgements().empty() &&
        std::ranges::all_of(entry.judgements(), &pb::Judgement::met)) {
      Figures figures = effort;
      add_limits(entry.judgements(), figures);
      passed.push_back({.check = scaling_check(task, without_effort(entry.params())),
                        .figures = figures,
                        .disturbed = was_disturbed(task)});
    }
  }
  return passed;
}

}  // namespace fabricbench
