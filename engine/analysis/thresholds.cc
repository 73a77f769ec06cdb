// Holds results against the job's own thresholds.
#include <fmt/format.h>

#include <algorithm>

#include "domain/job/steps.h"
#include "engine/analysis/passes.h"
#include "engine/analysis/standard.h"

namespace fabricbench {
namespace {

// A shorter burn leaves a part about as cool as it found it.
constexpr double kShortestHeatingS = 30;

bool is_covered(const pb::Threshold& threshold, const Params& params) {
  return std::all_of(threshold.where().begin(), threshold.where().end(),
                     [&](const auto& condition) {
                       // A collective rounds or grows its size. A job knows only what it asked for.
                       const auto asked = lookup(params, "requested_" + condition.first);
                       const auto value = asked ? asked : lookup(params, condition.first);
                       return value && same_value(*value, condition.second);
                     });
}

template <typename Judged>
bool apply_threshold(const pb::Threshold& threshold, std::optional<double> value, Judged& judged) {
  if (!value || !is_covered(threshold, judged.params())) {
    return false;
  }
  if (threshold.has_min()) {
    *judged.add_judgements() = judge(
        threshold.metric(), *value,
        {pb::REFERENCE_THRESHOLD, threshold.min(), threshold.min(), true, "the job's minimum"});
  }
  if (threshold.has_max()) {
    *judged.add_judgements() = judge(
        threshold.metric(), *value,
        {pb::REFERENCE_THRESHOLD, threshold.max(), threshold.max(), false, "the job's maximum"});
  }
  return true;
}

// A retest begins on a part that the first burn has heated, and so has nothing left to lose. Its
// decay counts from where the first burn began.
std::optional<double> decay_since_first_start(const pb::Run& run, const pb::Task& retest,
                                              const pb::Point& again) {
  const auto first = std::ranges::find(run.tasks(), retest.retest_of(), &pb::Task::id);
  const auto end = lookup(again.metrics(), "end_tflops");
  const auto duration_s = lookup(again.params(), "duration_s").value_or(pb::Value()).number();
  if (first == run.tasks().end() || !end || duration_s < kShortestHeatingS) {
    return std::nullopt;
  }
  for (const pb::Point& point : first->points()) {
    const auto start = lookup(point.metrics(), "start_tflops");
    if (start && point.case_index() == again.case_index() && point.device() == again.device()) {
      return 100 * (1 - (*end / std::max(*start, again.metrics().at("start_tflops"))));
    }
  }
  return std::nullopt;
}

void apply_to_task(Analysis& analysis, const pb::Threshold& threshold, pb::Task& task) {
  // Every device must be held to it, not just one of the node's.
  std::map<std::string, bool> applied;
  for (pb::Point& point : *task.mutable_points()) {
    const auto decay = task.has_retest_of() && threshold.metric() == "decay_percent"
                           ? decay_since_first_start(analysis.run(), task, point)
                           : std::nullopt;
    applied[point.device()] |= apply_threshold(
        threshold, decay ? decay : lookup(point.metrics(), threshold.metric()), point);
  }
  if (std::ranges::any_of(applied, [](const auto& entry) { return !entry.second; })) {
    analysis.unmeasured(
        fmt::format("{}: a threshold could not be checked, since a result has no {}{}",
                    task.benchmark(), threshold.metric(),
                    threshold.where().empty() ? "" : " at " + format_params(threshold.where())));
  }
}

// `series` are one step's efficiencies on more nodes than their baseline. The baseline's own is 1
// by definition, which proves nothing.
void apply_to_series(Analysis& analysis, const pb::Step& step, const pb::Threshold& threshold,
                     const std::vector<pb::Scaling*>& series) {
  // An optional series on too few nodes to scale has nothing to check.
  bool applied = step.optional() && series.empty();
  for (pb::Scaling* entry : series) {
    if (threshold.metric() == kEfficiency) {
      applied |= apply_threshold(threshold, entry->efficiency(), *entry);
    } else if (entry->has_relative_efficiency()) {
      applied |= apply_threshold(threshold, entry->relative_efficiency(), *entry);
    }
  }
  if (!applied) {
    analysis.unmeasured(
        fmt::format("{}: the {} threshold could not be checked, since it matches no "
                    "result on more nodes than the baseline",
                    step.benchmark(), threshold.metric()));
  }
}

}  // namespace

void judge_by_thresholds(Analysis& analysis) {
  pb::Run& run = analysis.run();
  std::map<const pb::Step*, std::vector<pb::Scaling*>> series_by_step;
  for (pb::Task& task : *run.mutable_tasks()) {
    const pb::Step& step = analysis.step(task);
    for (const pb::Threshold& threshold : step.thresholds()) {
      if (!is_on_efficiency(threshold)) {
        apply_to_task(analysis, threshold, task);
      }
    }
    if (std::ranges::none_of(step.thresholds(), is_on_efficiency)) {
      continue;
    }
    std::vector<pb::Scaling*>& series = series_by_step[&step];
    for (pb::Scaling& entry : *run.mutable_scaling()) {
      if (entry.task() == task.id() && entry.nodes() > entry.baseline_nodes()) {
        series.push_back(&entry);
      }
    }
  }
  for (const pb::Step& step : run.manifest().job().steps()) {
    for (const pb::Threshold& threshold : step.thresholds()) {
      if (is_on_efficiency(threshold) && series_by_step.contains(&step)) {
        apply_to_series(analysis, step, threshold, series_by_step.at(&step));
      }
    }
  }
}

}  // namespace fabricbench
