#include "controller/schedule/active_run.h"

#include <spdlog/spdlog.h>

#include "common/text.h"
#include "common/units.h"
#include "controller/schedule/derived_metrics.h"
#include "controller/schedule/task_result.h"
#include "domain/agent_protocol.h"
#include "engine/analysis/analysis.h"
#include "engine/analysis/configuration.h"
#include "engine/plan/planner.h"

namespace fabricbench {
namespace {

// Twice an agent's longest back-off, so that a run just after a restart finds its nodes.
constexpr double kDefaultNodeWaitS = 10;
// A queued run waits this much longer while nodes keep coming back.
constexpr double kLongestExtraWaitS = 120;
constexpr int kMaxTries = 8;
constexpr std::uint64_t kNeverRead = UINT64_MAX;
constexpr const char* kCancelledReason = "the run was cancelled";

// For progress, which is redrawn too often to sort a whole cluster's names for.
template <typename Names>
std::string name_some(const Names& nodes) {
  return nodes.size() > 64 ? count_of(nodes.size(), "node") : compress_host_list(to_vector(nodes));
}

std::string title_of(const pb::Task& task) {
  return task.benchmark() + " on " + name_some(task.nodes()) +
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
      board_(std::make_shared<ProgressBoard>(run_.id())),
      round_(nodes, [this](int index, Attempt& attempt) { collect(index, attempt); }) {
  lease_.run_number = to_integer(run_.id()).value_or(0);
  lease_.priority = run_.manifest().job().priority();
  lease_.held = run_.has_started_unix_ms();
  for (const pb::Node& node : run_.manifest().nodes()) {
    places_[node.name()] = {lease_.nodes.size(), kNeverRead};
    lease_.nodes.push_back(node.name());
  }
  for (int index = 0; index < run_.tasks_size(); ++index) {
    if (run_.tasks(index).has_attempt()) {
      round_.resume(index, spec_of(run_.tasks(index)));
    }
  }
  if (lease_.held) {
    board_->show(pb::RUN_STATE_RUNNING, "resuming after a restart of the controller", 0);
  }
  if (run_.has_cancelled_by()) {
    run_.set_stopped_by(pb::REASON_CODE_CANCELLED);
    stop_attempts(kCancelledReason);
  }
}

double ActiveRun::patience_s() const {
  return std::max(kDefaultNodeWaitS, run_.manifest().job().wait_for_nodes_s());
}

pb::TaskSpec ActiveRun::spec_of(const pb::Task& task) const {
  pb::TaskSpec spec = task_spec(run_.manifest(), task);
  spec.set_attempt(task.attempt());
  // Whether the nodes share a loopback interface.
  std::set<std::string> networks;
  for (const std::string& node : task.nodes()) {
    networks.insert(run_.manifest().nodes(places_.at(node).first).inventory().network_id());
  }
  spec.set_loopback(networks.size() == 1);
  return spec;
}

void ActiveRun::start_if_ready(std::int64_t blocker) {
  if (lease_.held || !stop_reason_.empty()) {
    return;
  }
  if (blocker != 0) {
    board_->show_waiting(pb::RUN_STATE_QUEUED,
                         fmt::format("waiting for run {} to release nodes", blocker));
    return;
  }
  std::vector<std::string> missing = lease_.nodes;
  std::erase_if(missing, [&](const std::string& node) { return nodes_.is_ready(node); });
  const pb::Job& job = run_.manifest().job();
  const double wait_s = job.has_wait_for_nodes_s() ? job.wait_for_nodes_s() : kDefaultNodeWaitS;
  const bool may_come =
      seconds_since(queued_at_) < wait_s ||
      std::ranges::any_of(
          missing, [&](const auto& node) { return nodes_.may_return(node, wait_s); });
  if (!missing.empty() && may_come && seconds_since(queued_at_) < wait_s + kLongestExtraWaitS) {
    board_->show_waiting(pb::RUN_STATE_QUEUED,
                         fmt::format("waiting up to {} for {} to connect", format_duration(wait_s),
                                     name_some(missing)));
    return;
  }

  lease_.held = header_changed_ = true;
  refresh_nodes();
  run_.set_state(pb::RUN_STATE_RUNNING);
  run_.set_started_unix_ms(now_unix_ms());
  spdlog::info("run {} starts on {}", id(), name_some(lease_.nodes));
}

bool ActiveRun::awaits_inventories() {
  // A resumed run keeps the inventories that its tasks were planned with.
  if (has_inventories_ || !run_.tasks().empty()) {
    return false;
  }
  if (!inventory_requests_) {
    inventory_requests_.emplace(nodes_, id(), lease_.nodes);
    board_->show(pb::RUN_STATE_RUNNING, "reading the nodes' GPUs and ports", 0);
  }
  if (inventory_requests_->awaited() > 0) {
    return true;
  }
  if (const auto& late = inventory_requests_->unanswered(); !late.empty()) {
    run_.add_notes(
        compress_host_list(late) +
        " did not read its GPUs and ports again in time, so an earlier reading was used");
    header_changed_ = true;
  }
  inventory_requests_.reset();
  has_inventories_ = true;
  refresh_nodes();
  // Said now, because mixed versions can make the run hang.
  for (const pb::Finding& finding : configuration_findings(run_)) {
    board_->add_event("warning: " + finding.summary());
  }
  return false;
}

void ActiveRun::refresh_nodes() {
  for (pb::Node& node : *run_.mutable_manifest()->mutable_nodes()) {
    const std::uint64_t revision = nodes_.revision(node.name());
    if (std::exchange(places_.at(node.name()).second, revision) == revision) {
      continue;
    }
    manifest_changed_ = true;
    // A node that has been forgotten since keeps the inventory that its results were taken with.
    if (pb::Node current = nodes_.describe(node.name()); current.has_inventory()) {
      node = std::move(current);
    } else {
      node.set_state(pb::NODE_STATE_OFFLINE);
    }
  }
}

// An agent that is restarted between two rounds must not be left out of the second.
bool ActiveRun::awaits_nodes() {
  std::vector<std::string> awaited;
  for (const pb::Node& node : run_.manifest().nodes()) {
    if (node.state() == pb::NODE_STATE_READY && nodes_.may_return(node.name(), patience_s())) {
      awaited.push_back(node.name());
    }
  }
  if (!awaited.empty()) {
    board_->show_waiting(pb::RUN_STATE_RUNNING,
                         fmt::format("waiting for {} to come back", name_some(awaited)));
  }
  return !awaited.empty();
}

void ActiveRun::save() {
  if (!has_unsaved()) {
    return;
  }
  std::vector<const pb::Task*> tasks;
  tasks.reserve(changed_tasks_.size());
  for (const int index : changed_tasks_) {
    tasks.push_back(&run_.tasks(index));
  }
  store_.together([&] {
    store_.save_tasks(id(), tasks);
    if (manifest_changed_) {
      store_.save_manifest(run_);
    }
    if (header_changed_) {
      store_.save_run(run_);
    }
    if (history_) {
      history_->save(run_, store_);
    }
  });
  history_.reset();
  header_changed_ = manifest_changed_ = false;
  changed_tasks_.clear();
  for (const Owed& owed : std::exchange(owed_acknowledgements_, {})) {
    owed.may_wait ? held_acknowledgements_.hold(owed.node, owed.attempt)
                  : acknowledge(nodes_, owed.node, owed.attempt);
  }
  if (run_.has_verdict()) {
    held_acknowledgements_.send_all();
  }
}

void ActiveRun::advance() {
  for (save(); round_.size() == 0 && !over_; save()) {
    if (run_.has_verdict()) {
      over_ = true;
      spdlog::info("run {} {}: {}", id(), name_of(run_.state()), name_of(run_.verdict()));
      board_->show(run_.state(), name_of(run_.verdict()), 1);
    } else if (!stop_reason_.empty()) {
      conclude();
    } else if (!lease_.held || awaits_inventories() || awaits_nodes()) {
      return;
    } else {
      plan_round();
    }
  }
}

// Tasks that are to be tried again go before a new round.
void ActiveRun::plan_round() {
  refresh_nodes();
  const auto is_pending = [](const pb::Task& task) {
    return task.status() == pb::TASK_STATUS_UNSPECIFIED;
  };
  if (std::ranges::none_of(run_.tasks(), is_pending)) {
    std::vector<pb::Task> round = next_round(run_);
    if (round.empty()) {
      conclude();
      return;
    }
    run_.set_rounds(round.front().round());
    header_changed_ = true;
    if (const auto probes = std::ranges::count_if(round, &pb::Task::has_rail); probes > 0) {
      board_->add_event(fmt::format("round {}: {}", run_.rounds(), count_of(probes, "probe")));
    }
    for (pb::Task& task : round) {
      if (task.has_reason()) {
        board_->add_event(outcome_event(task));
      }
      changed_tasks_.insert(run_.tasks_size());
      *run_.add_tasks() = std::move(task);
    }
  }
  std::vector<int> pending;
  for (int index = 0; index < run_.tasks_size(); ++index) {
    if (is_pending(run_.tasks(index))) {
      pending.push_back(index);
    }
  }
  dispatch(pending);
}

void ActiveRun::dispatch(const std::vector<int>& pending) {
  const std::string token = random_hex(16);
  for (const int index : pending) {
    pb::Task& task = *run_.mutable_tasks(index);
    task.set_attempt(fmt::format("{}.{}.{}", id(), task.id(), token));
    task.set_started_unix_ms(now_unix_ms());
    changed_tasks_.insert(index);
  }
  // First, so that a restarted controller knows the attempts that agents report on.
  save();
  for (const int index : pending) {
    round_.start(index, spec_of(run_.tasks(index)), held_acknowledgements_);
  }
}

void ActiveRun::collect(int index, Attempt& attempt) {
  pb::Task& task = *run_.mutable_tasks(index);
  const bool repeat = attempt.may_be_repeated() && stop_reason_.empty() &&
                      task.interruptions_size() + 1 < kMaxTries;
  complete_task(
      {.spec = attempt.spec(),
       .benchmark = *find_benchmark(run_.manifest().catalog(), task.benchmark()),
       .optional = run_.manifest().job().steps(static_cast<int>(task.step()) - 1).optional(),
       .reports = attempt.take_reports(),
       .absent_ranks = attempt.absent_ranks()},
      task);
  use_datasheet_peak(run_.manifest().nodes(places_.at(task.nodes(0)).first).inventory(), task);
  for (const std::string& node : task.nodes()) {
    owed_acknowledgements_.push_back({node, task.attempt(), task.has_rail()});
  }
  for (const std::string& node : attempt.lost_nodes()) {
    missed_reports_[{task.attempt(), node}] = task.id();
  }
  task.clear_attempt();
  changed_tasks_.insert(index);
  if (repeat) {
    board_->add_event(fmt::format("{}: to be tried again: {}", title_of(task), task.reason()));
    task = retry_of(task, attempt.spec());
    return;
  }
  task.set_finished_unix_ms(now_unix_ms());
  if (attempt.missed_gate()) {
    task.set_missed_gate(true);
  }
  // A round of probes has one event, and one more for each that went wrong.
  if (!task.has_rail() || task.status() != pb::TASK_STATUS_OK) {
    board_->add_event(outcome_event(task));
  }
}

void ActiveRun::conclude() {
  for (int index = 0; index < run_.tasks_size(); ++index) {
    if (pb::Task& task = *run_.mutable_tasks(index); task.status() == pb::TASK_STATUS_UNSPECIFIED) {
      task.set_status(pb::TASK_STATUS_CANCELLED);
      task.set_reason(stop_reason_);
      task.clear_attempt();
      changed_tasks_.insert(index);
    }
  }
  // Read first, since it may throw and the rest must be done only once.
  const auto differences =
      run_.has_rerun_of()
          ? manifest_differences(store_.load_header(run_.rerun_of()).manifest(), run_.manifest())
          : std::vector<std::string>{};
  run_.mutable_differences()->Add(differences.begin(), differences.end());
  run_.set_state(stop_reason_.empty() || out_of_time_ ? pb::RUN_STATE_FINISHED
                                                      : pb::RUN_STATE_CANCELLED);
  run_.set_finished_unix_ms(now_unix_ms());
  if (!stop_reason_.empty()) {
    run_.add_unmeasured(stop_reason_);
  }
  for (std::string& note : not_applicable(run_.manifest())) {
    run_.add_notes(std::move(note));
  }
  analyze(run_);
  header_changed_ = true;
  try {
    history_.emplace(run_, store_);
  } catch (const Error& error) {
    run_.add_unmeasured(
        fmt::format("the run could not be compared with earlier ones: {}", error.what()));
    give_verdict(run_);
  }
}

bool ActiveRun::receive(const std::string& node, pb::FromAgent& message) {
  if (inventory_requests_ && inventory_requests_->receive(node, message)) {
    return true;
  }
  const Attempt* attempt = round_.find(message.attempt(), node);
  if (attempt == nullptr) {
    note_late_report(node, message);
    return false;
  }
  if (const auto index = round_.receive(node, message); index && message.has_phase()) {
    show_activity(run_.tasks(*index), *attempt);
  }
  return true;
}

void ActiveRun::note_late_report(const std::string& node, const pb::FromAgent& message) {
  if (!message.has_report() || run_.has_verdict()) {
    return;
  }
  if (const auto missed = missed_reports_.extract({message.attempt(), node})) {
    const bool failed = std::ranges::any_of(message.report().ranks(), shows_hardware_failure);
    run_.add_notes(fmt::format(
        "{} reported on task {} after it had been given up, and that was set aside{}", node,
        missed.mapped(),
        failed ? "; it showed wrong data or a hardware fault, so test the node again" : ""));
    header_changed_ = true;
  }
}

void ActiveRun::suspend_node(const std::string& node, const std::string& reason) {
  if (inventory_requests_) {
    inventory_requests_->excuse(node);
  }
  round_.for_node(node, [&](Attempt& attempt) { attempt.suspend(node, reason); });
}

void ActiveRun::lose_node(const std::string& node, pb::TaskStatus status,
                          const std::string& reason) {
  round_.for_node(node, [&](Attempt& attempt) { attempt.lose(node, status, reason); });
}

void ActiveRun::rejoin_node(const pb::Hello& hello) {
  const std::string& node = hello.node().name();
  round_.for_node(node, [&](Attempt& attempt) {
    const std::string& boot = run_.manifest().nodes(places_.at(node).first).inventory().host_id();
    if (std::ranges::count(hello.attempts(), attempt.spec().attempt()) > 0) {
      attempt.rejoin(node);
    } else if (hello.node().inventory().host_id() == boot) {
      attempt.interrupt(node, "its agent came back without the task");
    } else {
      // Our load may well be what brought it down.
      attempt.lose(node, pb::TASK_STATUS_FAILED, "its machine was restarted");
    }
  });
}

std::vector<std::string> ActiveRun::enforce_deadlines() {
  held_acknowledgements_.send_overdue();
  if (inventory_requests_) {
    inventory_requests_->enforce_deadlines();
  }
  const pb::Job& job = run_.manifest().job();
  if (job.has_time_budget_s() && lease_.held && stop_reason_.empty() && !run_.has_verdict() &&
      static_cast<double>(now_unix_ms() - run_.started_unix_ms()) > job.time_budget_s() * 1e3) {
    out_of_time_ = true;
    run_.set_stopped_by(pb::REASON_CODE_TIME_BUDGET);
    stop_attempts(
        fmt::format("the time budget of {} was spent", format_duration(job.time_budget_s())));
  }
  std::vector<std::string> silent;
  round_.for_all([&](Attempt& attempt) {
    std::ranges::move(attempt.silent_nodes(), std::back_inserter(silent));
    attempt.give_up_on_absent(stop_reason_.empty() ? patience_s() : 0);
  });
  return silent;
}

void ActiveRun::stop_attempts(const std::string& reason) {
  stop_reason_ = reason;
  round_.for_all([&](Attempt& attempt) { attempt.abort(pb::TASK_STATUS_CANCELLED, reason); });
}

void ActiveRun::cancel(const std::string& who) {
  if (stop_reason_.empty() && !run_.has_verdict()) {
    run_.set_cancelled_by(who);
    header_changed_ = true;
    run_.set_stopped_by(pb::REASON_CODE_CANCELLED);
    stop_attempts(kCancelledReason);
  }
}

void ActiveRun::close(const std::string& reason) {
  run_.set_stopped_by(pb::REASON_CODE_CONTROLLER_LOST);
  stop_attempts(reason);
  for (const std::string& node : lease_.nodes) {
    lose_node(node, pb::TASK_STATUS_CANCELLED, reason);
  }
}

void ActiveRun::show_activity(const pb::Task& task, const Attempt& attempt) const {
  const double step_done = std::min(
      1.0, static_cast<double>(attempt.phase().cases_done()) / attempt.spec().cases_size());
  const std::string title = round_.size() > 1
                                ? fmt::format("{}, {} tasks", task.benchmark(), round_.size())
                                : title_of(task);
  board_->show(pb::RUN_STATE_RUNNING,
               title + ": " + printable(attempt.phase().name().substr(0, 200)),
               (task.step() - 1 + step_done) / run_.manifest().job().steps_size());
}

}  // namespace fabricbench
