#include "controller/schedule/scheduler.h"

#include <spdlog/spdlog.h>

#include <random>

#include "common/version.h"
#include "controller/job/request.h"
#include "controller/plan/node_selection.h"
#include "controller/plan/planner.h"
#include "controller/schedule/silent_peers.h"
#include "controller/topology/topology.h"

namespace fabricbench {
namespace {

// A run whose results cannot be stored stops; the other runs and the controller go on.
void guarded(ActiveRun& run, const std::function<void(ActiveRun&)>& action) {
  try {
    action(run);
  } catch (const std::exception& error) {
    spdlog::error("run {} has stopped: {}", run.id(), error.what());
    run.abandon(error.what());
    run.board()->show_failure(fmt::format("run {} has stopped: {}", run.id(), error.what()));
  }
}

}  // namespace

Scheduler::Scheduler(Store& store, pb::Catalog catalog, pb::Topology topology, bool standing)
    : store_(store),
      catalog_(std::move(catalog)),
      topology_(std::move(topology)),
      standing_(standing) {
  for (pb::Node& node : standing ? store.nodes() : std::vector<pb::Node>{}) {
    nodes_.remember(std::move(node));
  }
  for (const std::string& id : store.unfinished_runs()) {
    runs_.emplace_back(store.load(id), store, nodes_);
  }
  if (!standing) {
    for_each_run(
        [](ActiveRun& run) { run.cancel("the run was interrupted: its controller ended"); });
  }
}

pb::Run Scheduler::draft_run(const pb::SubmitRequest& request) const {
  pb::Run run;
  pb::Manifest& manifest = *run.mutable_manifest();
  pb::Job& job = *manifest.mutable_job();
  if (request.has_rerun_of()) {
    if (!request.overrides().empty()) {
      fail(ErrorKind::bad_input, "a rerun repeats its run's parameters, and takes no overrides");
    }
    const pb::Run original = store_.load(request.rerun_of());
    if (original.origin() != pb::ORIGIN_MEASURED) {
      fail(ErrorKind::bad_input, "run {} was {}, so it cannot be repeated", original.id(),
           name_of(original.origin()));
    }
    if (original.manifest().has_topology()) {
      *manifest.mutable_topology() = original.manifest().topology();
    }
    run.set_rerun_of(original.id());
    job = original.manifest().job();
    job.clear_selector();
    job.clear_nodes();
    for (const pb::Node& node : original.manifest().nodes()) {
      job.add_nodes(node.name());
    }
    apply_request_options(request, job);
  } else {
    job = resolve_job(request, catalog_);
  }
  if (request.has_topology()) {
    complete_topology(*manifest.mutable_topology() = request.topology());
  } else if (!topology_.format().empty()) {
    *manifest.mutable_topology() = topology_;
  }
  if (!job.has_seed()) {
    job.set_seed(std::random_device()());
  }
  for (const pb::Step& step : job.steps()) {
    const pb::BenchmarkSpec* benchmark = find_benchmark(catalog_, step.benchmark());
    if (benchmark == nullptr) {
      fail(ErrorKind::bad_input, "this version has no benchmark {}", step.benchmark());
    }
    if (find_benchmark(manifest.catalog(), step.benchmark()) == nullptr) {
      *manifest.mutable_catalog()->add_benchmarks() = *benchmark;
    }
  }
  for (pb::Node& node : select_nodes(job, nodes_.describe_all())) {
    *manifest.add_nodes() = std::move(node);
  }
  manifest.set_version(build_version());
  manifest.set_commit(build_commit());
  run.set_name(job.name());
  return run;
}

pb::RunSummary Scheduler::submit(const pb::SubmitRequest& request) {
  pb::Run run = draft_run(request);
  run.set_state(pb::RUN_STATE_QUEUED);
  run.set_submitted_unix_ms(now_unix_ms());
  store_.create_run(run);
  const std::string id = runs_.emplace_back(std::move(run), store_, nodes_).id();
  start_ready_runs();
  return store_.summary(id);
}

pb::RunSummary Scheduler::adopt(pb::Run run) {
  store_.add_ended_run(run);
  return store_.summary(run.id());
}

pb::Run Scheduler::plan(const pb::SubmitRequest& request) const {
  return plan_whole_run(draft_run(request));
}

pb::RunSummary Scheduler::cancel(const std::string& run) {
  const std::string id = store_.resolve(run);
  // One that stopped for want of a writable store is unfinished, but no longer in the queue.
  if (std::ranges::count(runs_, id, &ActiveRun::id) == 0 && !store_.summary(id).has_verdict()) {
    runs_.emplace_back(store_.load(id), store_, nodes_);
  }
  for_each_run([&](ActiveRun& active) {
    if (active.id() == id) {
      active.cancel("the run was cancelled");
    }
  });
  return store_.summary(id);
}

std::shared_ptr<ProgressBoard> Scheduler::board(const std::string& run) const {
  const pb::RunSummary summary = store_.summary(run);
  if (const auto active = std::ranges::find(runs_, summary.id(), &ActiveRun::id);
      active != runs_.end()) {
    return active->board();
  }
  if (!summary.has_verdict()) {
    fail(ErrorKind::unavailable,
         "run {} stopped because the store could not be written; restart the controller to resume "
         "it",
         summary.id());
  }
  auto ended = std::make_shared<ProgressBoard>(summary.id());
  ended->show(summary.state(), name_of(summary.verdict()), 1);
  return ended;
}

pb::NodeList Scheduler::list_nodes() const {
  std::map<std::string, std::string> holders;
  for (const ActiveRun& run : runs_) {
    for (const std::string& node : run.lease().nodes) {
      if (run.lease().held) {
        holders[node] = run.id();
      }
    }
  }
  pb::NodeList list;
  for (pb::Node& node : nodes_.describe_all()) {
    if (const auto holder = lookup(holders, node.name());
        holder && node.state() == pb::NODE_STATE_READY) {
      node.set_state(pb::NODE_STATE_BUSY);
      node.set_run_id(*holder);
    }
    *list.add_nodes() = std::move(node);
  }
  return list;
}

void Scheduler::forget_nodes(const std::string& host_list) {
  const auto names = expand_host_list(host_list);
  for (const std::string& name : names) {
    if (!nodes_.describe(name).has_inventory()) {
      fail(ErrorKind::bad_input, "no node is named {}", name);
    }
    if (nodes_.link(name)) {
      fail(ErrorKind::unavailable, "{} is connected; stop its agent first", name);
    }
  }
  for (const std::string& name : names) {
    store_.forget_node(name);
    nodes_.forget(name);
  }
}

void Scheduler::receive(const std::shared_ptr<AgentLink>& link, const pb::FromAgent& message) {
  const std::string node = nodes_.name_of_link(link.get());
  if (!node.empty()) {
    for_each_run([&](ActiveRun& run) { run.receive(node, message); });
  } else if (message.has_hello()) {
    try {
      admit(link, message.hello());
    } catch (const Error& error) {
      spdlog::warn("refused an agent: {}", error.what());
      link->close(error);
    }
  } else {
    link->close(Error(ErrorKind::unavailable, "the controller has dropped this connection"));
  }
}

void Scheduler::admit(const std::shared_ptr<AgentLink>& link, const pb::Hello& hello) {
  if (nodes_.check_hello(hello)) {
    drop_node(hello.node().name(), pb::TASK_STATUS_FAILED, "its agent lost its connection");
  }
  if (standing_) {
    store_.save_node(hello.node());
  }
  nodes_.connect(hello, link);
  auto welcome = std::make_shared<pb::ToAgent>();
  welcome->set_welcome(true);
  link->send(std::move(welcome));
  spdlog::info("{} has connected", hello.node().name());
  start_ready_runs();
}

void Scheduler::link_closed(const AgentLink* link) {
  if (const std::string node = nodes_.name_of_link(link); !node.empty()) {
    drop_node(node, pb::TASK_STATUS_FAILED, "its agent disconnected");
  }
}

void Scheduler::drop_node(const std::string& name, pb::TaskStatus status,
                          const std::string& reason) {
  if (const auto link = nodes_.link(name)) {
    spdlog::info("{} is offline: {}", name, reason);
    link->close(Error(ErrorKind::unavailable, reason));
    nodes_.disconnect(name);
  }
  for_each_run([&](ActiveRun& run) { run.lose_node(name, status, reason); });
}

void Scheduler::tick() {
  std::vector<std::string> overdue;
  for (const ActiveRun& run : runs_) {
    std::ranges::copy(run.overdue_nodes(), std::back_inserter(overdue));
  }
  for (const std::string& node : overdue) {
    drop_node(node, pb::TASK_STATUS_TIMEOUT, "its agent stopped answering");
  }
  if (standing_ && seconds_since(peers_checked_at_) >= 1) {
    peers_checked_at_ = Clock::now();
    for (const std::string& node : nodes_.mark_unreachable(silent_peers())) {
      drop_node(node, pb::TASK_STATUS_TIMEOUT, "its agent's host is unreachable");
    }
  }
  for_each_run([](ActiveRun& run) { run.open_gate_if_due(); });
  start_ready_runs();
}

void Scheduler::stop() {
  for (ActiveRun& run : runs_) {
    run.abandon("the controller is shutting down");
  }
  runs_.clear();
}

void Scheduler::for_each_run(const std::function<void(ActiveRun&)>& action) {
  for (ActiveRun& run : runs_) {
    guarded(run, action);
  }
  if (std::ranges::any_of(runs_, &ActiveRun::is_over)) {
    start_ready_runs();
  }
}

void Scheduler::start_ready_runs() {
  // A run with nothing to measure ends as it starts, and may let another start.
  for (bool changed = true; changed; changed = std::ranges::any_of(runs_, &ActiveRun::is_over)) {
    runs_.remove_if([](const ActiveRun& run) { return run.is_over(); });
    std::vector<LeaseRequest> requests;
    for (const ActiveRun& run : runs_) {
      requests.push_back(run.lease());
    }
    const std::vector<std::int64_t> blockers = find_blockers(requests);
    auto blocker = blockers.begin();
    for (ActiveRun& run : runs_) {
      guarded(run, [&](ActiveRun& queued) { queued.start_if_ready(*blocker); });
      ++blocker;
    }
  }
}

}  // namespace fabricbench
