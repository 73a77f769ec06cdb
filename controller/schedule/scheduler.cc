#include "controller/schedule/scheduler.h"

#include <spdlog/spdlog.h>

#include <ranges>
#include "common/text.h"
#include "common/units.h"
#include "controller/schedule/draft_run.h"
#include "controller/schedule/silent_peers.h"
#include "engine/plan/node_selection.h"

namespace fabricbench {
namespace {

constexpr size_t kMaxQueuedRuns = 1000;
// Summed over the queue. It bounds the memory that waiting runs take.
constexpr size_t kMaxQueuedNodes = 500'000;
constexpr size_t kNodeListBytes = 2 * kMiB;
constexpr size_t kMaxUnwantedReports = 100'000;
// A longer gap between ticks is the controller's own stall.
constexpr double kLongestTickS = 2;
constexpr double kStoreRetryS = 1;

}  // namespace

Scheduler::Scheduler(Store& store, SchedulerOptions options)
    : store_(store), options_(std::move(options)) {
  for (pb::Node& node : options_.standing ? store.nodes() : std::vector<pb::Node>{}) {
    nodes_.remember(std::move(node));
  }
  for (const std::string& id : store.unfinished_runs()) {
    ActiveRun& run = runs_.emplace_back(store.load(id), store, nodes_);
    if (!options_.standing) {
      run.close("the run was interrupted: its controller ended");
    }
  }
  nodes_.excuse_all();
  settle();
}

void Scheduler::choose_nodes(pb::Run& run) const {
  const std::vector<pb::Node> known = nodes_.outline_all();
  list_left_out_nodes(known, *run.mutable_manifest());
  for (pb::Node& node : select_nodes(run.manifest().job(), known)) {
    // It is read when the run starts.
    node.clear_inventory();
    *run.mutable_manifest()->add_nodes() = std::move(node);
  }
  size_t rails = 1;
  for (const pb::Node& node : run.manifest().nodes() | std::views::take(16)) {
    rails = std::max<size_t>(rails, nodes_.describe(node.name()).inventory().rails_size());
  }
  require_bearable(run.manifest(), rails);
}

pb::Run Scheduler::place(pb::Run run) const {
  choose_nodes(run);
  for (pb::Node& node : *run.mutable_manifest()->mutable_nodes()) {
    node = nodes_.describe(node.name());
  }
  return run;
}

pb::RunSummary Scheduler::submit(pb::Run run, const Caller& caller) {
  choose_nodes(run);
  size_t queued_nodes = run.manifest().nodes_size();
  for (const ActiveRun& other : runs_) {
    queued_nodes += other.lease().nodes.size();
  }
  if (stopped_ || runs_.size() >= kMaxQueuedRuns || queued_nodes > kMaxQueuedNodes) {
    throw Error(ErrorKind::unavailable,
                stopped_ ? "the controller is shutting down"
                         : fmt::format("the queue is full: it may have {} runs, with {} nodes in "
                                       "all; wait, or cancel some",
                                       kMaxQueuedRuns, kMaxQueuedNodes));
  }
  if (run.manifest().job().has_time_budget_s()) {
    put_oldest_first(run, store_);
  }
  run.set_state(pb::RUN_STATE_QUEUED);
  run.set_submitted_unix_ms(now_unix_ms());
  run.set_submitted_by(printable(caller.name));
  store_.together([&] {
    store_.create_run(run);
    store_.record(caller, "submit", fmt::format("run {}: {}", run.id(), run.name()));
  });
  const std::string id = runs_.emplace_back(std::move(run), store_, nodes_).id();
  queue_changed_ = true;
  return store_.summary(id);
}

pb::RunSummary Scheduler::cancel(const std::string& run, const Caller& caller) {
  const std::string id = store_.resolve(run);
  if (broken_runs_.contains(id)) {
    runs_.emplace_back(store_.load(id), store_, nodes_);
    broken_runs_.erase(id);
  }
  if (const auto active = std::ranges::find(runs_, id, &ActiveRun::id); active != runs_.end()) {
    // Stopping the load comes first, even if the store cannot say so.
    active->cancel(printable(caller.name));
    store_.record(caller, "cancel", "run " + id);
    active->advance();
  }
  return store_.summary(id);
}

std::shared_ptr<ProgressBoard> Scheduler::board(const std::string& run) const {
  const pb::RunSummary summary = store_.summary(run);
  if (const auto active = std::ranges::find(runs_, summary.id(), &ActiveRun::id);
      active != runs_.end()) {
    return active->board();
  }
  auto ended = std::make_shared<ProgressBoard>(summary.id());
  if (summary.has_verdict()) {
    ended->show(summary.state(), name_of(summary.verdict()), 1);
  } else {
    ended->show_failure(lookup(broken_runs_, summary.id()).value_or("the run has stopped"));
  }
  return ended;
}

pb::Catalog Scheduler::catalog() const {
  pb::Catalog catalog = options_.catalog;
  nodes_.add_custom_benchmarks(catalog);
  return catalog;
}

std::vector<pb::Node> Scheduler::outline_nodes() const {
  std::set<std::string> leased;
  for (const ActiveRun& run : runs_) {
    if (run.lease().held) {
      leased.insert(run.lease().nodes.begin(), run.lease().nodes.end());
    }
  }
  std::vector<pb::Node> nodes = nodes_.outline_all();
  for (pb::Node& node : nodes) {
    if (node.state() == pb::NODE_STATE_READY && leased.contains(node.name())) {
      node.set_state(pb::NODE_STATE_BUSY);
    }
  }
  return nodes;
}

pb::NodeList Scheduler::list_nodes(const std::string& after) const {
  std::unordered_map<std::string, std::string> holders;
  for (const ActiveRun& run : runs_) {
    for (const std::string& node :
         run.lease().held ? run.lease().nodes : std::vector<std::string>{}) {
      holders[node] = run.id();
    }
  }
  pb::NodeList list;
  size_t bytes = 0;
  for (const pb::Node& outline : nodes_.outline_all()) {
    if (!after.empty() && !NaturalOrder()(after, outline.name())) {
      continue;
    }
    if (bytes > kNodeListBytes) {
      list.set_more_after(list.nodes().rbegin()->name());
      break;
    }
    pb::Node& node = *list.add_nodes() = nodes_.describe(outline.name());
    if (const auto holder = lookup(holders, node.name());
        holder && node.state() == pb::NODE_STATE_READY) {
      node.set_state(pb::NODE_STATE_BUSY);
      node.set_run_id(*holder);
    }
    bytes += node.ByteSizeLong();
  }
  return list;
}

void Scheduler::forget_nodes(const std::string& host_list, const Caller& caller) {
  const auto names = expand_host_list(host_list);
  for (const std::string& name : names) {
    if (nodes_.revision(name) == 0) {
      fail(ErrorKind::bad_input, "no node is named {}", name);
    }
    if (nodes_.link(name)) {
      fail(ErrorKind::unavailable, "{} is connected; stop its agent first", name);
    }
  }
  store_.together([&] {
    for (const std::string& name : names) {
      store_.forget_node(name);
    }
    store_.record(caller, "forget", host_list);
  });
  for (const std::string& name : names) {
    nodes_.forget(name);
    unsaved_nodes_.erase(name);
  }
}

void Scheduler::receive(const std::shared_ptr<AgentLink>& link, pb::FromAgent message) {
  const std::string node = nodes_.name_of_link(link.get());
  if (stopped_) {
    return;
  }
  try {
    if (node.empty() && !message.has_hello()) {
      fail(ErrorKind::unavailable, "the controller has dropped this connection");
    }
    if (node.empty()) {
      admit(link, message.hello());
      return;
    }
    nodes_.hear(node, message);
    if (message.has_inventory() && nodes_.update_inventory(node, message.inventory()) &&
        options_.standing) {
      unsaved_nodes_.insert(node);
    }
    const bool is_wanted =
        message.has_heartbeat() ||
        std::ranges::any_of(runs_, [&](ActiveRun& run) { return run.receive(node, message); });
    if (!is_wanted && message.has_report() && unwanted_reports_.size() < kMaxUnwantedReports) {
      const std::string attempt = printable(message.attempt().substr(0, 100));
      spdlog::info("{} has reported on attempt {}, which is over; that is set aside", node,
                   attempt);
      unwanted_reports_.emplace(node, attempt);
    }
  } catch (const std::exception& exception) {
    const auto* error = dynamic_cast<const Error*>(&exception);
    spdlog::warn("refused an agent at {}: {}", link->peer(), printable(exception.what()));
    link->close(error != nullptr ? *error : Error(ErrorKind::failed, exception.what()));
  }
}

void Scheduler::admit(const std::shared_ptr<AgentLink>& link, const pb::Hello& hello) {
  const std::string& name = hello.node().name();
  if (nodes_.check_hello(hello)) {
    drop_node(name, "its agent lost its connection");
  }
  if (nodes_.connect(hello, link) && options_.standing) {
    unsaved_nodes_.insert(name);
  }
  auto welcome = std::make_shared<pb::ToAgent>();
  welcome->set_welcome(true);
  link->send(std::move(welcome));
  spdlog::info("{} has connected", name);
  for (ActiveRun& run : runs_) {
    run.rejoin_node(hello);
  }
  for (const std::string& attempt : hello.attempts()) {
    if (std::ranges::none_of(runs_,
                             [&](const ActiveRun& run) { return run.is_running(attempt, name); })) {
      auto message = std::make_shared<pb::ToAgent>();
      message->set_attempt(attempt);
      message->mutable_abort()->set_status(pb::TASK_STATUS_CANCELLED);
      message->mutable_abort()->set_reason("the controller has given the task up");
      link->send(std::move(message));
    }
  }
}

void Scheduler::link_closed(const AgentLink* link) {
  if (const std::string node = nodes_.name_of_link(link); !node.empty() && !stopped_) {
    drop_node(node, "its agent disconnected");
  }
}

void Scheduler::drop_node(const std::string& name, const std::string& reason) {
  if (const auto link = nodes_.link(name)) {
    spdlog::info("{} is offline: {}", name, reason);
    link->close(Error(ErrorKind::unavailable, reason));
    nodes_.disconnect(name);
    for (ActiveRun& run : runs_) {
      run.suspend_node(name, reason);
    }
  }
}

void Scheduler::tick() {
  if (seconds_since(std::exchange(ticked_at_, Clock::now())) > kLongestTickS) {
    nodes_.excuse_all();
  }
  std::vector<std::string> silent;
  for (ActiveRun& run : runs_) {
    std::ranges::move(run.enforce_deadlines(), std::back_inserter(silent));
  }
  if (options_.standing && !stopped_ && (!silent.empty() || Clock::now() >= next_peer_check_at_)) {
    drop_unreachable_nodes();
  }
  for (const std::string& node : silent) {
    drop_node(node, "its agent stopped answering");
  }
  queue_changed_ = true;
}

void Scheduler::drop_unreachable_nodes() {
  const auto start = Clock::now();
  for (const std::string& node : nodes_.mark_unreachable(silent_peers())) {
    for (ActiveRun& run : runs_) {
      run.lose_node(node, pb::TASK_STATUS_TIMEOUT, "its agent's host is unreachable");
    }
    drop_node(node, "its agent's host is unreachable");
  }
  // The kernel's table is slow to read when it is long, and gets a hundredth of our time at most.
  next_peer_check_at_ = Clock::now() + from_seconds(std::max(1.0, 100 * seconds_since(start)));
}

bool Scheduler::try_writing(const std::function<void()>& write) {
  try {
    write();
    return true;
  } catch (const Error& error) {
    next_write_at_ = Clock::now() + from_seconds(kStoreRetryS);
    if (std::exchange(store_problem_, error.what()) != error.what()) {
      spdlog::error("{}; results are kept until it can be written", error.what());
    }
    return false;
  }
}

void Scheduler::advance(ActiveRun& run) {
  try {
    if (try_writing([&] { run.advance(); })) {
      return;
    }
    if (!options_.standing) {
      throw Error(ErrorKind::unavailable, store_problem_);
    }
    run.board()->show_problem(
        fmt::format("the run waits, and has lost nothing: {}", store_problem_));
  } catch (const std::exception& error) {
    // The other runs and the controller go on.
    const std::string& reason = broken_runs_[run.id()] =
        fmt::format("run {} has stopped: {}", run.id(), error.what());
    spdlog::error("{}", reason);
    run.close(reason);
    run.board()->show_failure(reason);
  }
}

void Scheduler::start_queued_runs() {
  if (std::ranges::all_of(runs_, [](const ActiveRun& run) { return run.lease().held; })) {
    return;
  }
  std::vector<LeaseRequest> requests;
  for (const ActiveRun& run : runs_) {
    requests.push_back(run.lease());
  }
  const std::vector<std::int64_t> blockers = find_blockers(requests);
  auto blocker = blockers.begin();
  for (ActiveRun& run : runs_) {
    run.start_if_ready(*blocker++);
  }
}

void Scheduler::settle() {
  if (stopped_ || Clock::now() < next_write_at_) {
    return;
  }
  // Before the runs, so that a restarted controller waits for every node that has a task.
  const auto save_nodes = [&] {
    for (const std::string& name : unsaved_nodes_) {
      store_.save_node(nodes_.describe(name));
    }
  };
  if (!unsaved_nodes_.empty() && try_writing([&] { store_.together(save_nodes); })) {
    unsaved_nodes_.clear();
  }
  // A run with nothing to measure ends as it starts, and may let another start.
  do {
    if (std::exchange(queue_changed_, false)) {
      start_queued_runs();
    }
    for (ActiveRun& run : runs_) {
      advance(run);
    }
    queue_changed_ = runs_.remove_if([&](const ActiveRun& run) {
      return run.is_over() || broken_runs_.contains(run.id());
    }) > 0;
  } while (queue_changed_);

  if (Clock::now() >= next_write_at_) {
    if (!std::exchange(store_problem_, "").empty()) {
      spdlog::info("the store can be written again");
    }
    for (const auto& [node, attempt] : std::exchange(unwanted_reports_, {})) {
      acknowledge(nodes_, node, attempt);
    }
  }
}

void Scheduler::dismiss_agents(const pb::Dismissal& dismissal) {
  const auto message = std::make_shared<pb::ToAgent>();
  *message->mutable_dismissal() = dismissal;
  for (const pb::Node& node : nodes_.outline_all()) {
    if (const auto link = nodes_.link(node.name())) {
      link->send(message);
    }
  }
}

void Scheduler::stop() {
  stopped_ = true;
  for (ActiveRun& run : runs_) {
    try_writing([&] { run.save(); });
  }
  runs_.clear();
}

}  // namespace fabricbench
