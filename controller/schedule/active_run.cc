#include "controller/schedule/active_run.h"

#include <spdlog/spdlog.h>

#include "common/text.h"
#include "common/units.h"
#include "controller/analysis/analysis.h"
#include "controller/analysis/configuration.h"
#include "controller/plan/planner.h"
#include "controller/schedule/task_result.h"

namespace fabricbench {
namespace {

// Twice an agent's longest back-off, so that a run just after a restart finds its nodes.
constexpr double kDefaultNodeWaitS = 10;

std::string title_of(const pb::Task& task) {
  return task.benchmark() + " on " + compress_host_list(to_vector(task.nodes())) +
         (task.has_rail() ? fmt::format(", rail {}", task.rail()) : "");
}

std::string outcome_event(const pb::Task& task) {
  const double seconds =
      static_cast<double>(task.finished_unix_ms() - task.started_unix_ms()) / 1e3;
  return task.status() == pb::TASK_STATUS_OK
             ? fmt::format("{}: ok in {}", title_of(task), format_duration(seconds))
             : fmt::format("{}: {}: {}", title_of(task), name_of(task.status()), task.reason());
}

}  // namespace

ActiveRun::ActiveRun(pb::Run run, Store& store, const NodeTable& nodes)
    : run_(std::move(run)),
      store_(store),
      nodes_(nodes),
      board_(std::make_shared<ProgressBoard>(run_.id())) {
  lease_.run_number = to_integer(run_.id()).value_or(0);
  // A run that was under way before a restart goes ahead of all that were not.
  lease_.priority = run_.has_started_unix_ms() ? INT32_MAX : run_.manifest().job().priority();
  for (const pb::Node& node : run_.manifest().nodes()) {
    lease_.nodes.push_back(node.name());
  }
}

void ActiveRun::start_if_ready(std::int64_t blocker) {
  if (lease_.held || over_) {
    return;
  }
  if (blocker != 0) {
    board_->show(pb::RUN_STATE_QUEUED, fmt::format("waiting for run {} to release nodes", blocker),
                 0);
    return;
  }
  std::vector<std::string> missing = lease_.nodes;
  std::erase_if(missing, [&](const std::string& node) { return nodes_.link(node) != nullptr; });
  const pb::Job& job = run_.manifest().job();
  const double wait_s =
      std::max(job.has_wait_for_nodes_s() ? job.wait_for_nodes_s() : kDefaultNodeWaitS,
               run_.has_started_unix_ms() ? kDefaultNodeWaitS : 0);
  if (!missing.empty() && seconds_since(queued_at_) < wait_s) {
    board_->show(pb::RUN_STATE_QUEUED,
                 fmt::format("waiting up to {} for {} to connect", format_duration(wait_s),
                             compress_host_list(missing)),
                 0);
    return;
  }

  lease_.held = true;
  refresh_nodes();
  if (!run_.has_started_unix_ms()) {
    run_.set_state(pb::RUN_STATE_RUNNING);
    run_.set_started_unix_ms(now_unix_ms());
    // Said now, because mixed versions can make the run hang.
    for (const pb::Finding& finding : configuration_findings(run_.manifest())) {
      board_->add_event("warning: " + finding.summary());
    }
  }
  spdlog::info("run {} starts on {}", id(), compress_host_list(lease_.nodes));
  dispatch_pending_tasks();
  advance();
}

void ActiveRun::refresh_nodes() {
  for (pb::Node& node : *run_.mutable_manifest()->mutable_nodes()) {
    // A node that has been forgotten since keeps the inventory that its results were taken with.
    if (pb::Node current = nodes_.describe(node.name()); current.has_inventory()) {
      node = std::move(current);
    } else {
      node.set_state(pb::NODE_STATE_OFFLINE);
    }
  }
}

void ActiveRun::dispatch_pending_tasks() {
  std::vector<std::string> attempt_ids;
  for (int index = 0; index < run_.tasks_size(); ++index) {
    pb::Task& task = *run_.mutable_tasks(index);
    if (task.status() == pb::TASK_STATUS_UNSPECIFIED) {
      task.set_started_unix_ms(now_unix_ms());
      pb::TaskSpec spec = task_spec(run_.manifest(), task);
      spec.set_attempt(attempt_ids.emplace_back(random_hex(16)));
      gate_.expect(spec.attempt());
      show_activity(
          running_.emplace(attempt_ids.back(), RunningTask{index, Attempt(std::move(spec), nodes_)})
              .first->second);
    }
  }
  for (const std::string& attempt_id : attempt_ids) {
    collect(attempt_id);
  }
}

// Stores the task if all of its nodes have reported.
void ActiveRun::collect(const std::string& attempt_id) {
  const auto& [index, attempt] = running_.at(attempt_id);
  if (!attempt.is_complete()) {
    return;
  }
  pb::Task& task = *run_.mutable_tasks(index);
  complete_task(
      {.spec = attempt.spec(),
       .benchmark = *find_benchmark(run_.manifest().catalog(), task.benchmark()),
       .optional = run_.manifest().job().steps(static_cast<int>(task.step()) - 1).optional(),
       .reports = attempt.reports(),
       .absent_ranks = attempt.absent_ranks()},
      task);
  task.set_finished_unix_ms(now_unix_ms());
  gate_.forget(attempt_id);
  running_.erase(attempt_id);
  store_.save_task(id(), task);
  // A round of probes has one event, and one more for each that went wrong.
  if (!task.has_rail() || task.status() != pb::TASK_STATUS_OK) {
    board_->add_event(outcome_event(task));
  }
}

void ActiveRun::advance() {
  while (running_.empty() && !over_) {
    if (cancel_reason_.empty()) {
      refresh_nodes();
    }
    const std::vector<pb::Task> round =
        cancel_reason_.empty() ? next_round(run_) : std::vector<pb::Task>{};
    if (round.empty()) {
      finish();
      return;
    }
    const int first = run_.tasks_size();
    run_.mutable_tasks()->Add(round.begin(), round.end());
    run_.set_rounds(round.front().round());
    store_.save_progress(run_, first);
    if (const auto probes = std::ranges::count_if(round, &pb::Task::has_rail); probes > 0) {
      board_->add_event(fmt::format("round {}: {}", run_.rounds(), count_of(probes, "probe")));
    }
    for (const pb::Task& task : round) {
      if (task.has_reason()) {
        board_->add_event(outcome_event(task));
      }
    }
    dispatch_pending_tasks();
  }
}

void ActiveRun::finish() {
  for (pb::Task& task : *run_.mutable_tasks()) {
    if (task.status() == pb::TASK_STATUS_UNSPECIFIED) {
      task.set_status(pb::TASK_STATUS_CANCELLED);
      task.set_reason(cancel_reason_);
      store_.save_task(id(), task);
    }
  }
  run_.set_state(cancel_reason_.empty() ? pb::RUN_STATE_FINISHED : pb::RUN_STATE_CANCELLED);
  run_.set_finished_unix_ms(now_unix_ms());
  if (!cancel_reason_.empty()) {
    run_.add_unmeasured(cancel_reason_);
  }
  for (std::string& note : not_applicable(run_.manifest())) {
    run_.add_notes(std::move(note));
  }
  if (run_.has_rerun_of()) {
    for (std::string& line :
         manifest_differences(store_.load(run_.rerun_of()).manifest(), run_.manifest())) {
      run_.add_differences(std::move(line));
    }
  }
  analyze(run_);
  store_.finish_run(run_);
  over_ = true;
  spdlog::info("run {} {}: {}", id(), name_of(run_.state()), name_of(run_.verdict()));
  board_->show(run_.state(), name_of(run_.verdict()), 1);
}

void ActiveRun::receive(const std::string& node, const pb::FromAgent& message) {
  const auto found = running_.find(message.attempt());
  if (found == running_.end()) {
    return;
  }
  found->second.attempt.receive(node, message);
  if (message.has_phase()) {
    show_activity(found->second);
  }
  if (message.has_at_gate() && found->second.attempt.is_at_gate()) {
    gate_.arrive(message.attempt(), found->second.attempt.spec().gate_patience_s());
  }
  collect(message.attempt());
  open_gate_if_due();
  advance();
}

void ActiveRun::open_gate_if_due() {
  for (const std::string& attempt_id : gate_.open_if_due()) {
    if (const auto found = running_.find(attempt_id); found != running_.end()) {
      found->second.attempt.open_gate();
    }
  }
}

void ActiveRun::lose_node(const std::string& node, pb::TaskStatus status,
                          const std::string& reason) {
  std::vector<std::string> affected;
  for (auto& [attempt_id, task] : running_) {
    if (std::ranges::count(run_.tasks(task.index).nodes(), node) > 0) {
      task.attempt.lose(node, status, reason);
      affected.push_back(attempt_id);
    }
  }
  for (const std::string& attempt_id : affected) {
    collect(attempt_id);
  }
  if (!affected.empty()) {
    advance();
  }
}

std::vector<std::string> ActiveRun::overdue_nodes() const {
  std::vector<std::string> nodes;
  for (const auto& [attempt_id, task] : running_) {
    std::ranges::copy(task.attempt.overdue_nodes(), std::back_inserter(nodes));
  }
  return nodes;
}

void ActiveRun::cancel(const std::string& reason) {
  cancel_reason_ = reason;
  for (auto& [attempt_id, task] : running_) {
    task.attempt.abort(pb::TASK_STATUS_CANCELLED, reason);
  }
  advance();
}

void ActiveRun::abandon(const std::string& reason) {
  for (auto& [attempt_id, task] : running_) {
    task.attempt.abort(pb::TASK_STATUS_CANCELLED, reason);
  }
  running_.clear();
  over_ = true;
}

void ActiveRun::show_activity(const RunningTask& task) const {
  const pb::Task& planned = run_.tasks(task.index);
  const pb::Phase& phase = task.attempt.phase();
  const double step_done =
      static_cast<double>(phase.cases_done()) / task.attempt.spec().cases_size();
  const std::string title = running_.size() > 1
                                ? fmt::format("{}, {} tasks", planned.benchmark(), running_.size())
                                : title_of(planned);
  board_->show(pb::RUN_STATE_RUNNING, title + ": " + phase.name(),
               (planned.step() - 1 + step_done) / run_.manifest().job().steps_size());
}

}  // namespace fabricbench
