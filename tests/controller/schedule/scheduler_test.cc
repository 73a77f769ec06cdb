// The scheduler and a real store, under random orders of events.
#include "controller/schedule/scheduler.h"

#include <rapidcheck.h>
#include <spdlog/spdlog.h>

#include "controller/schedule/draft_run.h"
#include "tests/support/runs.h"
#include "tests/support/synthetic_node.h"

namespace fabricbench {
namespace {

// An agent that keeps its reports until they are acknowledged.
struct PatientAgent final : AgentLink {
  void send(std::shared_ptr<const pb::ToAgent> message) override {
    if (message->has_assignment()) {
      overlapped |= !running.empty();
      running.push_back(expand_assignment(message->assignment(), name));
    } else if (message->has_acknowledged()) {
      acknowledged.push_back(message->attempt());
    }
  }
  void close(const Error& /*reason*/) override {}
  std::string peer() const override { return ""; }

  std::string name;
  std::vector<pb::TaskSpec> running;
  std::map<std::string, pb::FromAgent> spool;
  std::vector<std::string> acknowledged;
  bool overlapped = false;
};

class SchedulerWorld {
 public:
  SchedulerWorld() {
    for (const char* name : {"n1", "n2", "n3"}) {
      agents_.emplace_back(std::make_shared<PatientAgent>())->name = name;
    }
    restart_controller();
    settle();
  }

  void happen(unsigned event) {
    const auto& agent = agents_[event / 8 % agents_.size()];
    switch (event % 8) {
      case 0:
        submit(event / 8 % 2 == 0 ? "all_reduce" : "gemm",
               event / 16 % 2 == 0 ? "n[1-3]" : agent->name);
        break;
      case 1:
        restart_controller();
        break;
      case 2:
        // Killed, with its tasks.
        agent->running.clear();
        scheduler_->link_closed(agent.get());
        connect(agent);
        break;
      case 3:
      case 4:
        finish_tasks(agent);
        break;
      default:
        settle();
    }
  }

  void check_the_end() {
    for (int turn = 0; turn < 500 && !store_.unfinished_runs().empty(); ++turn) {
      std::ranges::for_each(agents_, [&](const auto& agent) { finish_tasks(agent); });
      settle();
    }
    RC_ASSERT(store_.unfinished_runs().empty());
    const pb::RunList list = store_.list(0);
    for (const pb::RunSummary& summary : list.runs()) {
      const pb::Run run = store_.load(summary.id());
      RC_ASSERT(faults_of(run).empty());
      for (const pb::Task& task : run.tasks()) {
        RC_ASSERT(task.status() == pb::TASK_STATUS_OK || task.interruptions_size() == 7);
        RC_ASSERT(task.status() != pb::TASK_STATUS_OK ||
                  task.points_size() == (task.benchmark() == "gemm" ? 8 : 1));
      }
    }
  }

 private:
  void submit(const std::string& benchmark, const std::string& nodes) {
    pb::SubmitRequest request;
    request.set_name(benchmark);
    request.set_host_list(nodes);
    request.add_overrides(benchmark == "gemm" ? "dtype=bf16" : "size=1K");
    scheduler_->submit(draft_run(request, scheduler_->options().catalog, {}, ""), {});
  }

  void connect(const std::shared_ptr<PatientAgent>& agent) {
    pb::FromAgent hello = synthetic_hello(agent->name);
    for (const pb::TaskSpec& task : agent->running) {
      hello.mutable_hello()->add_attempts(task.attempt());
    }
    for (const auto& [attempt, report] : agent->spool) {
      hello.mutable_hello()->add_attempts(attempt);
    }
    scheduler_->receive(agent, hello);
    for (const auto& [attempt, report] : agent->spool) {
      scheduler_->receive(agent, report);
    }
  }

  // Killed, so that what it had not saved is gone.
  void restart_controller() {
    scheduler_.emplace(store_, SchedulerOptions{.catalog = built_in_catalog()});
    std::ranges::for_each(agents_, [&](const auto& agent) { connect(agent); });
  }

  void finish_tasks(const std::shared_ptr<PatientAgent>& agent) {
    for (const pb::TaskSpec& task : std::exchange(agent->running, {})) {
      scheduler_->receive(agent,
                          agent->spool[task.attempt()] = synthetic_report(task, agent->name));
    }
  }

  void settle() {
    scheduler_->tick();
    scheduler_->settle();
    for (const auto& agent : agents_) {
      RC_ASSERT(!agent->overlapped);
      for (const std::string& attempt : std::exchange(agent->acknowledged, {})) {
        // On disk, the attempt is over.
        const pb::Run run = store_.load(attempt.substr(0, attempt.find('.')));
        RC_ASSERT(std::ranges::count(run.tasks(), attempt, &pb::Task::attempt) == 0);
        agent->spool.erase(attempt);
      }
    }
  }

  TemporaryDirectory directory_{fs::exists("/dev/shm") ? "/dev/shm" : "/tmp"};
  Store store_{directory_.path() / "store.db"};
  std::vector<std::shared_ptr<PatientAgent>> agents_;
  std::optional<Scheduler> scheduler_;
};

TEST(Scheduler, NoOrderOfRestartsAndReportsLosesRepeatsOrOverlapsATask) {
  spdlog::set_level(spdlog::level::err);
  EXPECT_TRUE(rc::check([](const std::vector<std::uint8_t>& events) {
    SchedulerWorld world;
    for (const unsigned event : events) {
      world.happen(event);
    }
    world.check_the_end();
  }));
}

}  // namespace
}  // namespace fabricbench
