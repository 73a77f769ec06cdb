#include "controller/schedule/task_ending.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "common/text.h"
#include "domain/device_name.h"

namespace fabricbench {
namespace {

constexpr size_t kCausesListed = 3;
constexpr size_t kRanksListed = 4;
constexpr size_t kAbsentRanksListed = 8;

std::string describe_rank(const pb::Task& task, std::uint32_t rank) {
  return rank < task.ranks() ? describe(task.rank_details(static_cast<int>(rank))) : "a rank";
}

bool is_unchecked_or_impossible(const pb::Point& point) {
  const bool is_finite =
      std::all_of(point.metrics().begin(), point.metrics().end(),
                  [](const auto& metric) { return std::isfinite(metric.second); });
  return !point.has_wrong() || (point.wrong() > 0 && point.wrong_data().empty()) || !is_finite;
}

std::optional<Ending> ending_by_data(const pb::Task& task) {
  std::vector<std::string> complaints;
  pb::ReasonCode code = pb::REASON_CODE_BENCHMARK_ERROR;
  for (const pb::Point& point : task.points()) {
    for (const pb::WrongData& wrong : point.wrong_data()) {
      code = pb::REASON_CODE_WRONG_DATA;
      complaints.push_back(
          fmt::format("{} got {} at {}", describe_rank(task, wrong.rank()),
                      count_of(wrong.elements(), "wrong element"),
                      point.params().empty() ? "its defaults" : format_params(point.params())));
    }
    if (is_unchecked_or_impossible(point)) {
      complaints.push_back("the worker gave an unchecked or impossible result at " +
                           format_params(point.params()));
    }
  }
  if (complaints.empty()) {
    return std::nullopt;
  }
  return Ending{pb::TASK_STATUS_FAILED, {code, join_some(complaints, "; ", kCausesListed)}};
}

// The ranks that ended for one reason, in one phase.
struct RankGroup {
  Reason reason;
  std::vector<std::string> names;
  double first_ended_s = HUGE_VAL;
};

// Lower for a more likely cause. When a rank dies, the errors of the others usually follow from
// that. Agents of older releases give no code, so of their ranks the first to end is taken.
std::pair<int, double> precedence_of(const RankGroup& group) {
  switch (group.reason.code) {
    case pb::REASON_CODE_WORKER_KILLED:
    case pb::REASON_CODE_AGENT_LOST:
      return {0, 0};
    case pb::REASON_CODE_UNSPECIFIED:
      return {1, group.first_ended_s};
    case pb::REASON_CODE_PEER_FAILED:
      return {3, 0};
    default:
      return {2, 0};
  }
}

// What the ranks with this status said, with the code of the likeliest cause.
std::optional<Reason> explain_ranks(const pb::Task& task, pb::TaskStatus status) {
  std::vector<RankGroup> groups;
  // Only so that no sentence is printed twice.
  std::map<std::string, size_t> places;
  for (const pb::Rank& rank : task.rank_details()) {
    if (rank.status() != status) {
      continue;
    }
    Reason reason = reason_of(rank);
    if (rank.has_phase()) {
      reason.text += " while " + rank.phase();
    }
    const auto [place, is_new] = places.try_emplace(reason.text, groups.size());
    if (is_new) {
      groups.push_back({.reason = std::move(reason)});
    }
    RankGroup& group = groups[place->second];
    group.names.push_back(describe(rank));
    group.first_ended_s = std::min(group.first_ended_s, rank.elapsed_s());
  }
  if (groups.empty()) {
    return std::nullopt;
  }
  std::ranges::stable_sort(groups, {}, precedence_of);
  std::vector<std::string> parts;
  parts.reserve(groups.size());
  for (const RankGroup& group : groups) {
    parts.push_back(join_some(group.names, ", ", kRanksListed) + ": " + group.reason.text);
  }
  return Reason{groups.front().reason.code, join_some(parts, "; ", kCausesListed)};
}

// The other ranks fail when one gives way to a tenant, which is no fault of theirs.
std::optional<Ending> ending_by_tenant(const pb::Task& task) {
  const auto yielded = std::ranges::find_if(task.rank_details(), &pb::Rank::yielded);
  if (yielded == task.rank_details().end() ||
      std::ranges::any_of(task.rank_details(), &pb::Rank::hardware_fault)) {
    return std::nullopt;
  }
  const std::string text =
      task.nodes_size() > 1 ? yielded->node() + ": " + yielded->reason() : yielded->reason();
  return Ending{yielded->status(), {pb::REASON_CODE_TENANT, text}};
}

std::string name_absent_ranks(const pb::Task& task, const std::vector<std::uint32_t>& ranks) {
  std::vector<std::string> names;
  names.reserve(ranks.size());
  for (const std::uint32_t rank : ranks) {
    names.push_back(describe_rank(task, rank));
  }
  return join_some(names, ", ", kAbsentRanksListed) + " never reached the rendezvous";
}

std::optional<Ending> ending_by_ranks(const pb::Task& task,
                                      const std::vector<std::uint32_t>& absent_ranks) {
  if (auto ending = ending_by_tenant(task)) {
    return ending;
  }
  // The gravest first.
  for (const pb::TaskStatus status :
       {pb::TASK_STATUS_FAILED, pb::TASK_STATUS_TIMEOUT, pb::TASK_STATUS_SKIPPED,
        pb::TASK_STATUS_UNSUPPORTED, pb::TASK_STATUS_PREEMPTED, pb::TASK_STATUS_CANCELLED}) {
    std::optional<Reason> reason = explain_ranks(task, status);
    if (!reason) {
      continue;
    }
    if (status == pb::TASK_STATUS_TIMEOUT && !absent_ranks.empty()) {
      reason->text = name_absent_ranks(task, absent_ranks) + "; " + reason->text;
    }
    return Ending{status, *reason};
  }
  return std::nullopt;
}

}  // namespace

CaseAccount account_for_cases(const TaskEvidence& evidence, std::span<const pb::RankReport> ranks) {
  std::set<std::string> notes;
  std::set<std::string> refusals;
  // Where the ranks are one program, the first speaks for them.
  const auto speakers = evidence.benchmark.spans_nodes() ? ranks.first(1) : ranks;
  for (const pb::RankReport& report : speakers) {
    for (int index = 0; index < evidence.spec.cases_size(); ++index) {
      const auto omission = std::ranges::find(report.omissions(), index, &pb::Omission::case_index);
      const auto name = [&] { return format_params(evidence.spec.cases(index).params()); };
      if (omission != report.omissions().end()) {
        const bool is_allowed = omission->empty() || evidence.optional;
        (is_allowed ? notes : refusals).insert(name() + ": " + omission->reason());
      } else if (std::ranges::count(report.points(), index, &pb::Point::case_index) == 0) {
        return {.ending = Ending{pb::TASK_STATUS_FAILED,
                                 {pb::REASON_CODE_BENCHMARK_ERROR,
                                  describe(report.rank()) + " gave no result for " + name()}}};
      }
    }
  }
  // However optional its cases, a rank that measured none of them has shown nothing, so the task is
  // not ok. The analysis decides whether the run can do without it.
  if (std::ranges::any_of(speakers, [](const auto& report) { return report.points().empty(); })) {
    refusals.merge(notes);
  }
  CaseAccount account{.notes = to_vector(notes)};
  if (!refusals.empty()) {
    account.ending =
        Ending{pb::TASK_STATUS_UNSUPPORTED,
               {pb::REASON_CODE_UNSUPPORTED, join_some(to_vector(refusals), "; ", kCausesListed)}};
  }
  return account;
}

void end_task(const CaseAccount& cases, const std::vector<std::uint32_t>& absent_ranks,
              pb::Task& task) {
  std::optional<Ending> ending = ending_by_data(task);
  if (!ending) {
    ending = ending_by_ranks(task, absent_ranks);
  }
  if (!ending) {
    task.mutable_notes()->Add(cases.notes.begin(), cases.notes.end());
    ending = cases.ending;
  }
  if (ending) {
    set_ending(*ending, task);
  } else {
    task.set_status(pb::TASK_STATUS_OK);
  }
}

}  // namespace fabricbench
