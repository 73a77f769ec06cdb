// Random faults against a busy cluster. CHAOS_FAULTS and CHAOS_SEED say how many, and which.
#include <random>
#include <thread>

#include "common/clock/clock.h"
#include "common/units.h"
#include "controller/store/store.h"
#include "tests/support/restartable_cluster.h"

namespace fabricbench {
namespace {

constexpr const char* kChaosJob = R"(benchmarks:
- {name: all_reduce, params: {size: [1K, 2K], budget: 100ms, precision: 0}}
- {name: gemm, params: {shape: [64, 96], dtype: fp32, budget: 100ms, precision: 0}}
- {name: alltoall, placement: scaling, params: {size: [1K, 2K], budget: 100ms, precision: 0}})";
constexpr int kChaosTasks = 1 + 3 + 3;

class Chaos : public RestartableCluster {
 protected:
  static std::uint64_t setting(const char* name, std::uint64_t by_default) {
    return to_count(environment_variable(name).value_or("")).value_or(by_default);
  }

  void pause_up_to(unsigned milliseconds) {
    std::this_thread::sleep_for(std::chrono::milliseconds(random_() % milliseconds));
  }

  std::string strike() {
    const std::string node = fmt::format("n{}", 1 + (random_() % 3));
    const int signal = random_() % 3 == 0 ? SIGTERM : SIGKILL;
    switch (random_() % 5) {
      case 0:
        stop(controller, signal);
        pause_up_to(500);
        controller = &start_controller(address());
        return "controller restarted";
      case 1:
        stop(agents[node], signal);
        pause_up_to(500);
        launch(node);
        return "agent restarted";
      case 2: {
        Process* frozen = random_() % 3 == 0 ? controller : agents[node];
        frozen->signal(SIGSTOP);
        pause_up_to(2000);
        frozen->signal(SIGCONT);
        return "frozen";
      }
      case 3:
        relays.at(node).partition();
        pause_up_to(1500);
        relays.at(node).heal(random_() % 2 == 0);
        return "partitioned";
      default:
        return kill_a_worker();
    }
  }

  std::string kill_a_worker() {
    const std::vector<std::string> before = store().unfinished_runs();
    const std::vector<pid_t> all = workers();
    if (all.empty() || before.empty()) {
      return "no worker to kill";
    }
    ::kill(all[random_() % all.size()], SIGKILL);
    // The oldest is the one that is running, unless it has ended meanwhile.
    harmed_.insert({before.front(), store().unfinished_runs().front()});
    return "worker killed";
  }

  StoreReader store() const { return StoreReader(path("cluster.db")); }

  // A task that has once been stored with its end stays as it is, but for its judgements.
  void check_stored_tasks(const std::string& id) {
    pb::Run run = store().load(id);
    for (const auto& [number, text] : stored_[id]) {
      ASSERT_GE(run.tasks_size(), number);
      ASSERT_NE(run.tasks(number - 1).status(), pb::TASK_STATUS_UNSPECIFIED) << "run " << id;
    }
    for (pb::Task& task : *run.mutable_tasks()) {
      for (pb::Point& point : *task.mutable_points()) {
        point.clear_judgements();
      }
      if (task.status() != pb::TASK_STATUS_UNSPECIFIED) {
        EXPECT_EQ(stored_[id].emplace(task.id(), task.DebugString()).first->second,
                  task.DebugString());
      }
    }
  }

  // Returns how many tries were repeated.
  size_t check_ended_run(const std::string& id) {
    const Json result = run("show --wait --format json " + id + client()).json();
    check_stored_tasks(id);
    EXPECT_THAT(faults_in(result), ::testing::IsEmpty()) << "run " << id;
    EXPECT_TRUE(result["verdict"] == "pass" || harmed_.contains(id))
        << "run " << id << result["unmeasured"];
    EXPECT_EQ(result["tasks"].size(), kChaosTasks) << "run " << id;
    size_t retries = 0;
    for (const Json& task : result["tasks"]) {
      const size_t sources = task["benchmark"] == "gemm" ? task["ranks"].get<size_t>() : 1;
      EXPECT_TRUE(task["status"] != "ok" || task["points"].size() == 2 * sources) << "run " << id;
      EXPECT_TRUE(task["status"] == "ok" || result["verdict"] != "pass") << "run " << id;
      retries += task["interruptions"].size();
    }
    return retries;
  }

 private:
  std::mt19937_64 random_{setting("CHAOS_SEED", 1)};
  std::set<std::string> harmed_;
  std::map<std::string, std::map<int, std::string>> stored_;
};

TEST_F(Chaos, NothingIsLostStoredTwiceOrBlamedOnHardware) {
  start_cluster(3);
  write_text(path("job.yaml"), kChaosJob);
  std::vector<std::string> ids;
  std::map<std::string, int> strikes;
  for (std::uint64_t fault = setting("CHAOS_FAULTS", 12); fault > 0; --fault) {
    while (store().unfinished_runs().size() < 2) {
      ids.push_back(submit(path("job.yaml")));
    }
    pause_up_to(1000);
    for (const std::string& id : store().unfinished_runs()) {
      check_stored_tasks(id);
    }
    ++strikes[strike()];
  }
  size_t retries = 0;
  for (const std::string& id : ids) {
    retries += check_ended_run(id);
  }
  await_workers(0);
  EXPECT_TRUE(eventually([&] { return spooled("n1") + spooled("n2") + spooled("n3") == 0; }));
  // A few faults may all miss the tasks.
  EXPECT_TRUE(retries > 0 || setting("CHAOS_FAULTS", 0) < 50);
  std::cout << Json(strikes) << ": " << ids.size() << " runs, " << retries << " retries\n";
}

}  // namespace
}  // namespace fabricbench
