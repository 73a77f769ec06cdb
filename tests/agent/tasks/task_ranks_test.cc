// How a task's ranks are admitted and ended, on a clock that the test moves.
#include "agent/tasks/task_ranks.h"

#include <gmock/gmock.h>

#include <csignal>

#include "agent/tasks/admission.h"
#include "agent/tasks/task_news.h"
#include "agent/tasks/task_runner.h"
#include "tests/support/manual_time.h"
#include "tests/support/programs.h"
#include "tests/support/runs.h"

namespace fabricbench {
namespace {

using ::testing::ElementsAre;

// Someone else has GPU 1 until a given time.
class GpusWithATenant final : public GpuMonitor {
 public:
  explicit GpusWithATenant(const TimeSource& time) : time_(time) {}

  void occupy_for(Clock::duration duration) { free_at_ = time_.now() + duration; }
  std::optional<std::string> other_use(const pb::Gpu& gpu) const override {
    if (gpu.index() == 1 && time_.now() < free_at_) {
      return "another process is running on it";
    }
    return std::nullopt;
  }

 private:
  const TimeSource& time_;
  Clock::time_point free_at_;
};

// A task with a rank on each of the node's two GPUs.
class NodeTask : public ::testing::Test {
 protected:
  NodeTask() {
    task_.set_backend(pb::BACKEND_CUDA);
    task_.set_scope(pb::SCOPE_DEVICE);
    task_.mutable_controls()->set_start_timeout_s(60);
    task_.mutable_controls()->set_timeout_s(3600);
    for (const pb::Gpu& gpu : inventory_.gpus()) {
      pb::Rank& rank = *task_.add_ranks();
      rank.set_rank(gpu.index());
      rank.set_node("n1");
      rank.set_gpu_uuid(gpu.uuid());
    }
  }

  // "STATUS CODE", or "running".
  static std::string ending_of(const pb::Rank& rank) {
    if (!rank.has_status()) {
      return "running";
    }
    return name_of(rank.status()) +
           (rank.has_reason_code() ? " " + name_of(rank.reason_code()) : "");
  }

  static std::vector<std::string> endings(const TaskRanks& ranks) {
    return {ending_of(ranks.all()[0].rank()), ending_of(ranks.all()[1].rank())};
  }

  static pb::FromWorker outcome(pb::TaskStatus status) {
    pb::FromWorker message;
    message.mutable_outcome()->set_status(status);
    return message;
  }

  static pb::FromWorker measuring(const std::string& name) {
    pb::FromWorker message;
    message.mutable_phase()->set_name(name);
    message.mutable_phase()->set_started(true);
    message.mutable_phase()->set_kind(pb::PHASE_KIND_MEASURING);
    return message;
  }

  // As an agent that is not frozen spends the time.
  void supervise_for(int seconds, TaskRanks& ranks) {
    for (int i = 0; i < seconds; ++i) {
      time_.advance(std::chrono::seconds(1));
      ranks.note_turn();
      ranks.enforce_deadlines();
    }
  }

  // Runs the task with a shell script for each worker, and gives rank 0's ending.
  std::string run_with_worker(const std::string& script,
                              const std::vector<pb::ToAgent>& orders = {}) {
    write_text(options_.worker_path(task_.backend()), "#!/bin/sh\n" + script);
    fs::permissions(options_.worker_path(task_.backend()), fs::perms::owner_all);
    TaskInbox inbox;
    for (const pb::ToAgent& order : orders) {
      inbox.push(order);
    }
    return ending_of(run_task(node_, task_, inbox, [](const pb::FromAgent&) {}).ranks(0).rank());
  }

  TemporaryDirectory root_{"/tmp", "fb-test-"};
  ManualTime time_;
  AgentOptions options_{.name = "n1",
                        .worker_directory = root_.path(),
                        .host_root = root_.path(),
                        .busy_file = root_.path() / "busy"};
  pb::Inventory inventory_ = test_node("n1", 2).inventory();
  GpusWithATenant monitor_{time_};
  NodeClaims claims_;
  Tenants tenants_{options_, inventory_, monitor_, claims_};
  NodeResources node_{options_, inventory_, monitor_, root_.path(), claims_, tenants_, time_};
  pb::TaskSpec task_;
};

TEST_F(NodeTask, TheStartTimeoutHoldsOnlyUntilARankHasStarted) {
  TaskRanks ranks(node_, task_);
  ranks.record(ranks.all()[0], measuring("a"));
  EXPECT_EQ(ranks.all()[0].rank().timeline(0).kind(), pb::PHASE_KIND_MEASURING);
  supervise_for(60, ranks);
  EXPECT_THAT(endings(ranks), ElementsAre("running", "running"));
  supervise_for(1, ranks);
  EXPECT_THAT(endings(ranks), ElementsAre("running", "timeout deadline"));
  supervise_for(3540, ranks);
  EXPECT_EQ(ranks.all()[0].rank().reason(), "the timeout of 1h passed");
  EXPECT_EQ(ranks.all()[1].rank().reason(), "the start_timeout of 1m passed");
}

TEST_F(NodeTask, AFrozenAgentHoldsNoTimeoutAgainstItsWorkers) {
  TaskRanks ranks(node_, task_);
  supervise_for(1, ranks);
  time_.advance(std::chrono::seconds(10));
  supervise_for(60, ranks);
  EXPECT_THAT(endings(ranks), ::testing::Each("cancelled agent_lost"));
  EXPECT_TRUE(ranks.all()[0].rank().interrupted());
}

TEST_F(NodeTask, AWorkersExitCountsUnlessItHasAlreadySaidWhatWentWrong) {
  const auto ending_after = [&](pb::TaskStatus said, const ExitStatus& exit) {
    TaskRanks ranks(node_, task_);
    ranks.record(ranks.all()[0], outcome(said));
    ranks.record_exit(ranks.all()[0], exit);
    return endings(ranks)[0];
  };
  EXPECT_EQ(ending_after(pb::TASK_STATUS_OK, {}), "ok");
  EXPECT_EQ(ending_after(pb::TASK_STATUS_OK, {.signal = SIGSEGV}), "failed worker_crashed");
  EXPECT_EQ(ending_after(pb::TASK_STATUS_FAILED, {.signal = SIGKILL}), "failed benchmark_error");
  EXPECT_EQ(ending_after(pb::TASK_STATUS_UNSUPPORTED, {.code = 1}), "unsupported unsupported");
}

TEST_F(NodeTask, OnlyRanksThatCooperateAreReleasedByAFailure) {
  TaskRanks ranks(node_, task_);
  ranks.record_exit(ranks.all()[0], {.signal = SIGKILL});
  ranks.release_if_one_failed();
  EXPECT_THAT(endings(ranks), ElementsAre("failed worker_killed", "running"));
  task_.set_ranks_cooperate(true);
  ranks.release_if_one_failed();
  EXPECT_THAT(endings(ranks), ElementsAre("failed worker_killed", "cancelled peer_failed"));
}

TEST_F(NodeTask, ABusyGpuIsWaitedForBrieflyAndThenSkipped) {
  const auto admitted_if_busy_for = [&](int seconds) {
    monitor_.occupy_for(std::chrono::seconds(seconds));
    TaskRanks ranks(node_, task_);
    Admission(node_, task_, ranks).admit();
    return endings(ranks);
  };
  EXPECT_THAT(admitted_if_busy_for(2), ElementsAre("running", "running"));
  EXPECT_THAT(admitted_if_busy_for(10), ElementsAre("running", "skipped tenant"));
  task_.set_yield_to_tenants(true);
  EXPECT_THAT(admitted_if_busy_for(10), ::testing::Each("skipped tenant"));
  EXPECT_EQ(claims_.holders(inventory_.gpus(0).uuid()), 0);
}

TEST_F(NodeTask, ATenantThatArrivesPreemptsATaskThatGivesWay) {
  task_.set_yield_to_tenants(true);
  TaskRanks ranks(node_, task_);
  Admission admission(node_, task_, ranks);
  admission.admit();
  ASSERT_TRUE(time_.wait_for_sleepers());
  write_text(options_.busy_file, "");
  admission.yield_if_tenant_was_seen();
  EXPECT_FALSE(admission.preemption()) << "the watch has not looked yet";
  time_.advance(std::chrono::seconds(1));
  ASSERT_TRUE(eventually([&] {
    admission.yield_if_tenant_was_seen();
    return admission.preemption().has_value();
  }));
  EXPECT_THAT(endings(ranks), ::testing::Each("preempted tenant"));
}

TEST_F(NodeTask, ATenantThatCameAndWentIsLogged) {
  TenantLog log(tenants_, time_);
  ASSERT_TRUE(time_.wait_for_sleepers());
  write_text(options_.busy_file, "");
  time_.advance(std::chrono::seconds(2));
  ASSERT_TRUE(time_.wait_for_sleepers());
  fs::remove(options_.busy_file);
  EXPECT_EQ(log.finish().size(), 1);
}

TEST_F(NodeTask, ProgressIsRationedButAHardwareFailureGoesOutAtOnce) {
  TaskRanks ranks(node_, task_);
  std::vector<pb::FromAgent> sent;
  const Uplink uplink = [&](pb::FromAgent message) { sent.push_back(std::move(message)); };
  TaskNews news(ranks, uplink);
  for (int i = 0; i < 10; ++i) {
    time_.advance(std::chrono::milliseconds(100));
    ranks.record(ranks.all()[0], measuring(std::to_string(i)));
    news.send();
  }
  ASSERT_EQ(sent.size(), 2);
  EXPECT_EQ(sent.back().phase().name(), "9");

  ranks.all()[0].report.add_points()->set_wrong(1);
  news.send();
  news.send();
  ASSERT_EQ(sent.size(), 3);
  EXPECT_EQ(ending_of(sent.back().interim().ranks(1).rank()), "cancelled agent_lost");
}

TEST_F(NodeTask, EveryWayThatARealWorkerEndsHasItsCode) {
  EXPECT_EQ(run_with_worker("exit 0"), "failed worker_crashed");
  EXPECT_EQ(run_with_worker("kill -KILL $$"), "failed worker_killed");
  EXPECT_EQ(run_with_worker("echo 'not a message' >&3; exec sleep 60"), "failed service_error");

  pb::ToAgent order;
  order.mutable_abort()->set_status(pb::TASK_STATUS_CANCELLED);
  EXPECT_EQ(run_with_worker("exec sleep 60", {order}), "cancelled") << "from an older controller";
  order.mutable_abort()->set_reason_code(pb::REASON_CODE_TIME_BUDGET);
  EXPECT_EQ(run_with_worker("exec sleep 60", {order}), "cancelled time_budget");

  task_.set_needs_storage(true);
  EXPECT_EQ(run_with_worker("exit 0"), "failed unsupported");
}

}  // namespace
}  // namespace fabricbench
