#include "controller/schedule/task_result.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

#include "controller/schedule/derived_metrics.h"
#include "controller/schedule/task_ending.h"
#include "domain/older_runs.h"
#include "domain/result_keys.h"

namespace fabricbench {
namespace {

// One for each of the task's ranks, in order. What a node says of another's ranks is ignored.
std::vector<pb::RankReport> take_reports_by_rank(TaskEvidence& evidence) {
  std::vector<pb::RankReport> ranks(evidence.spec.ranks_size());
  for (auto& [node, report] : evidence.reports) {
    for (pb::RankReport& entry : *report.mutable_ranks()) {
      const std::uint32_t rank = entry.rank().rank();
      if (rank < ranks.size() && evidence.spec.ranks(static_cast<int>(rank)).node() == node) {
        ranks[rank] = std::move(entry);
      }
    }
  }
  for (const pb::Rank& planned : evidence.spec.ranks()) {
    pb::Rank& rank = *ranks[planned.rank()].mutable_rank();
    rank.MergeFrom(planned);
    if (rank.status() == pb::TASK_STATUS_UNSPECIFIED) {
      set_ending({pb::TASK_STATUS_FAILED,
                  {pb::REASON_CODE_SERVICE_ERROR, "its agent's report left it out"}},
                 rank);
    }
  }
  return ranks;
}

// Moves the points, of which a large run has hundreds of thousands, and copies none.
void take_own_points(const pb::BenchmarkSpec& benchmark, std::vector<pb::RankReport>& ranks,
                     pb::Task& task) {
  // What a rank of a distributed program sees is the doing of them all.
  const bool work_together = benchmark.spans_nodes() && ranks.size() > 1;
  for (pb::RankReport& report : ranks) {
    std::vector<pb::Point*> points(report.points_size());
    report.mutable_points()->ExtractSubrange(0, report.points_size(), points.data());
    for (pb::Point* point : points) {
      task.mutable_points()->AddAllocated(point);
      if (point->merged()) {
        continue;
      }
      point->set_rank(report.rank().rank());
      point->set_node(report.rank().node());
      if (!point->has_device() && !work_together) {
        point->set_device(report.rank().device());
      }
    }
  }
  std::stable_sort(
      task.mutable_points()->pointer_begin(), task.mutable_points()->pointer_end(),
      [](const pb::Point* a, const pb::Point* b) { return a->case_index() < b->case_index(); });
}

// A case counts as measured once every rank has checked it. Wrong data counts from any rank.
void add_collective_points(const std::vector<pb::RankReport>& ranks, pb::Task& task) {
  std::map<std::uint32_t, std::vector<const pb::Point*>> shares_by_case;
  for (const pb::RankReport& report : ranks) {
    for (const pb::Point& share : report.points()) {
      shares_by_case[share.case_index()].push_back(&share);
    }
  }
  for (const auto& [index, shares] : shares_by_case) {
    pb::Point point = *shares.front();
    for (const pb::Point* share : std::span(shares).subspan(1)) {
      point.set_wrong(point.wrong() + share->wrong());
      point.mutable_wrong_data()->MergeFrom(share->wrong_data());
      point.mutable_rank_times_us()->MergeFrom(share->rank_times_us());
    }
    if (point.wrong() == 0 && !std::ranges::all_of(shares, &pb::Point::has_wrong)) {
      point.clear_wrong();
    }
    const auto& times_us = point.rank_times_us();
    if (static_cast<size_t>(times_us.size()) == ranks.size()) {
      point.set_slowest_rank(
          static_cast<std::uint32_t>(std::ranges::max_element(times_us) - times_us.begin()));
      (*point.mutable_metrics())[metric_key::kMeanRankTime] =
          std::reduce(times_us.begin(), times_us.end()) / times_us.size();
    } else if (point.wrong() > 0) {
      point.clear_rank_times_us();
    } else {
      continue;
    }
    *task.add_points() = std::move(point);
  }
}

}  // namespace

void complete_task(TaskEvidence evidence, pb::Task& task) {
  std::vector<pb::RankReport> ranks = take_reports_by_rank(evidence);
  const CaseAccount cases = account_for_cases(evidence, ranks);
  if (evidence.spec.scope() == pb::SCOPE_COLLECTIVE) {
    add_collective_points(ranks, task);
  } else {
    take_own_points(evidence.benchmark, ranks, task);
  }
  task.clear_rank_details();
  for (pb::RankReport& report : ranks) {
    *task.add_rank_details() = std::move(*report.mutable_rank());
  }
  const auto earlier_telemetry = std::exchange(*task.mutable_telemetry(), {});
  for (auto& [node, report] : evidence.reports) {
    for (pb::PartTelemetry& part : *report.mutable_telemetry()) {
      part.set_node(node);
      *task.add_telemetry() = std::move(part);
    }
  }
  add_energy(evidence.benchmark, task);
  mark_largest(evidence.benchmark, task);
  complete_older_task(task);
  // That of earlier tries goes last, so that a search for a part's readings finds this try's.
  task.mutable_telemetry()->MergeFrom(earlier_telemetry);
  end_task(cases, evidence.absent_ranks, task);
}

pb::Task retry_of(const pb::Task& ended, const pb::TaskSpec& spec) {
  pb::Task task = ended;
  task.add_interruptions(ended.reason());
  task.clear_status();
  task.clear_reason();
  task.clear_reason_code();
  task.clear_points();
  task.clear_notes();
  *task.mutable_rank_details() = spec.ranks();
  // Error counters and Xids of the interrupted try still count.
  for (pb::PartTelemetry& part : *task.mutable_telemetry()) {
    part.set_interrupted(true);
  }
  return task;
}

}  // namespace fabricbench
