#include "controller/schedule/task_result.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <span>

#include "common/text.h"
#include "controller/schedule/derived_metrics.h"
#include "domain/device_name.h"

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
      rank.set_status(pb::TASK_STATUS_FAILED);
      rank.set_reason("its agent's report left it out");
    }
  }
  return ranks;
}

// Each leaves behind only which case it was.
void take_own_points(std::vector<pb::RankReport>& ranks, bool work_together, pb::Task& task) {
  for (pb::RankReport& report : ranks) {
    for (pb::Point& measured : *report.mutable_points()) {
      pb::Point& point = *task.add_points();
      point.Swap(&measured);
      measured.set_case_index(point.case_index());
      if (point.merged()) {
        continue;
      }
      point.set_rank(report.rank().rank());
      point.set_node(report.rank().node());
      // What a rank of a distributed program sees is the doing of them all.
      if (!point.has_device() && !work_together) {
        point.set_device(report.rank().device());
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
      (*point.mutable_metrics())["mean_rank_time_us"] =
          std::reduce(times_us.begin(), times_us.end()) / times_us.size();
    } else if (point.wrong() > 0) {
      point.clear_rank_times_us();
    } else {
      continue;
    }
    *task.add_points() = std::move(point);
  }
}

using Ending = std::optional<std::pair<pb::TaskStatus, std::string>>;

Ending ending_by_data(const pb::Task& task) {
  std::vector<std::string> complaints;
  for (const pb::Point& point : task.points()) {
    for (const pb::WrongData& wrong : point.wrong_data()) {
      const bool known = wrong.rank() < task.ranks();
      complaints.push_back(fmt::format(
          "{} got {} at {}",
          known ? describe(task.rank_details(static_cast<int>(wrong.rank()))) : "a rank",
          count_of(wrong.elements(), "wrong element"),
          point.params().empty() ? "its defaults" : format_params(point.params())));
    }
    const bool finite =
        std::all_of(point.metrics().begin(), point.metrics().end(),
                    [](const auto& metric) { return std::isfinite(metric.second); });
    if (!point.has_wrong() || (point.wrong() > 0 && point.wrong_data().empty()) || !finite) {
      complaints.push_back("the worker gave an unchecked or impossible result at " +
                           format_params(point.params()));
    }
  }
  return complaints.empty() ? std::nullopt
                            : Ending({pb::TASK_STATUS_FAILED, join_some(complaints, "; ", 3)});
}

// The ranks with this status, grouped by what they said. Those that died come first, since the
// others' errors usually follow from that.
std::string explain_ranks(const pb::Task& task, pb::TaskStatus status) {
  std::map<std::pair<bool, std::string>, std::vector<std::string>> ranks_by_reason;
  for (const pb::Rank& rank : task.rank_details()) {
    if (rank.status() == status) {
      const bool died = rank.reason().find("signal 9") != std::string::npos ||
                        rank.reason().find("agent") != std::string::npos;
      ranks_by_reason[{!died, rank.reason() + (rank.has_phase() ? " while " + rank.phase() : "")}]
          .push_back(describe(rank));
    }
  }
  std::vector<std::string> parts;
  parts.reserve(ranks_by_reason.size());
  for (const auto& [reason, names] : ranks_by_reason) {
    parts.push_back(join_some(names, ", ", 4) + ": " + reason.second);
  }
  return join_some(parts, "; ", 3);
}

Ending ending_by_ranks(const pb::Task& task, const std::vector<std::uint32_t>& absent_ranks) {
  // The others fail when a rank gives way, which is no fault of theirs.
  const auto yielded = std::ranges::find_if(task.rank_details(), &pb::Rank::yielded);
  if (yielded != task.rank_details().end() &&
      std::ranges::none_of(task.rank_details(), &pb::Rank::hardware_fault)) {
    return Ending({yielded->status(),
                   (task.nodes_size() > 1 ? yielded->node() + ": " : "") + yielded->reason()});
  }
  for (const pb::TaskStatus status :
       {pb::TASK_STATUS_FAILED, pb::TASK_STATUS_TIMEOUT, pb::TASK_STATUS_SKIPPED,
        pb::TASK_STATUS_UNSUPPORTED, pb::TASK_STATUS_PREEMPTED, pb::TASK_STATUS_CANCELLED}) {
    std::string reason = explain_ranks(task, status);
    if (reason.empty()) {
      continue;
    }
    if (status == pb::TASK_STATUS_TIMEOUT && !absent_ranks.empty()) {
      std::vector<std::string> names;
      names.reserve(absent_ranks.size());
      for (const std::uint32_t rank : absent_ranks) {
        names.push_back(describe(task.rank_details(static_cast<int>(rank))));
      }
      reason =
          fmt::format("{} never reached the rendezvous; {}", join_some(names, ", ", 8), reason);
    }
    return Ending({status, reason});
  }
  return std::nullopt;
}

// Adds a note for each case that may be left out, and ends the task if another was.
Ending ending_by_cases(const TaskEvidence& evidence, const std::vector<pb::RankReport>& ranks,
                       pb::Task& task) {
  std::set<std::string> notes;
  std::set<std::string> refusals;
  // Where the ranks are one program, the first speaks for them.
  const auto speakers = std::span(ranks).first(evidence.benchmark.spans_nodes() ? 1 : ranks.size());
  for (const pb::RankReport& report : speakers) {
    for (int index = 0; index < evidence.spec.cases_size(); ++index) {
      const auto omission = std::ranges::find(report.omissions(), index, &pb::Omission::case_index);
      const auto name = [&] { return format_params(evidence.spec.cases(index).params()); };
      if (omission != report.omissions().end()) {
        const bool allowed = omission->empty() || evidence.optional;
        (allowed ? notes : refusals).insert(name() + ": " + omission->reason());
      } else if (std::ranges::count(report.points(), index, &pb::Point::case_index) == 0) {
        return Ending(
            {pb::TASK_STATUS_FAILED, describe(report.rank()) + " gave no result for " + name()});
      }
    }
  }
  // However optional its cases, a rank that measured none of them has shown nothing.
  if (std::ranges::any_of(speakers, [](const auto& report) { return report.points().empty(); })) {
    refusals.merge(notes);
  }
  task.mutable_notes()->Add(notes.begin(), notes.end());
  return refusals.empty()
             ? std::nullopt
             : Ending({pb::TASK_STATUS_UNSUPPORTED, join_some(to_vector(refusals), "; ", 3)});
}

}  // namespace

void complete_task(TaskEvidence evidence, pb::Task& task) {
  std::vector<pb::RankReport> ranks = take_reports_by_rank(evidence);
  task.clear_rank_details();
  // That of earlier tries goes last, where a search for the part's readings does not find it first.
  const auto earlier_telemetry = std::exchange(*task.mutable_telemetry(), {});
  for (const pb::RankReport& report : ranks) {
    *task.add_rank_details() = report.rank();
  }
  for (const auto& [node, report] : evidence.reports) {
    for (const pb::PartTelemetry& part : report.telemetry()) {
      (*task.add_telemetry() = part).set_node(node);
    }
  }
  if (evidence.spec.scope() == pb::SCOPE_COLLECTIVE) {
    add_collective_points(ranks, task);
  } else {
    take_own_points(ranks, evidence.benchmark.spans_nodes() && ranks.size() > 1, task);
  }
  add_energy(evidence.benchmark, task);
  mark_largest(evidence.benchmark, task);

  task.mutable_telemetry()->MergeFrom(earlier_telemetry);

  Ending ending = ending_by_data(task);
  ending = ending ? ending : ending_by_ranks(task, evidence.absent_ranks);
  ending = ending ? ending : ending_by_cases(evidence, ranks, task);
  task.set_status(ending ? ending->first : pb::TASK_STATUS_OK);
  if (ending) {
    task.set_reason(ending->second);
  }
}

pb::Task retry_of(const pb::Task& ended, const pb::TaskSpec& spec) {
  pb::Task task = ended;
  task.add_interruptions(ended.reason());
  task.clear_status();
  task.clear_reason();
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
