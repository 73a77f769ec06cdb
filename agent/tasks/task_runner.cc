#include "agent/tasks/task_runner.h"

#include <algorithm>
#include <csignal>
#include <memory>
#include <thread>

#include "agent/disturbances/disturbance_watch.h"
#include "agent/health/telemetry.h"
#include "agent/workers/local_rank.h"
#include "agent/workers/worker_environment.h"
#include "common/clock/clock.h"
#include "common/error.h"
#include "common/text.h"
#include "common/units.h"
#include "domain/agent_protocol.h"
#include "domain/device_name.h"

namespace fabricbench {
namespace {

// Our previous task's load takes a moment to clear from NVML's readings.
constexpr double kGpuSettleS = 3;
// From a worker's last message to its exit.
constexpr double kExitPatienceS = 10;
// Between asking NCCL's ranks to stop their kernels and killing them.
constexpr double kNcclStopS = 1.5;
// Releasing a GPU's memory can take seconds. The controller's patience is longer than this.
constexpr double kKillPatienceS = 15;
constexpr int kPollMs = 20;
// Thousands of nodes report to one controller.
constexpr double kProgressIntervalS = 0.5;
// A longer gap between two turns of the supervising loop means that the agent was frozen.
constexpr double kLongestTurnS = 3;

class TaskRun {
 public:
  TaskRun(const NodeResources& node, const pb::TaskSpec& task, TaskInbox& inbox,
          const Uplink& uplink)
      : node_(node), task_(task), inbox_(inbox), uplink_(uplink) {
    for (const pb::Rank& rank : task.ranks()) {
      if (rank.node() != node.options.name) {
        continue;
      }
      LocalRank& local = ranks_.emplace_back();
      *local.report.mutable_rank() = rank;
      local.phase.set_name("starting");
      for (const pb::Gpu& gpu : node.inventory.gpus()) {
        if (task.backend() == pb::BACKEND_CUDA &&
            (task.scope() == pb::SCOPE_NODE || gpu.uuid() == rank.gpu_uuid())) {
          local.gpus.push_back(gpu);
        }
      }
    }
  }

  pb::NodeReport run() {
    std::optional<TelemetryRecorder> telemetry;
    try {
      require_no_stuck_worker();
      skip_busy_gpus();
      skip_busy_node();
      telemetry.emplace(node_.options, node_.inventory, node_.monitor, gpus_in_use(),
                        pinned_interface(task_, node_.options.name));
      disturbances_.emplace(node_.options, node_.inventory, node_.tenants, task_);
      start();
      supervise();
    } catch (const std::exception& error) {
      end_all(pb::TASK_STATUS_FAILED, printable(error.what()));
    }
    const Clock::time_point deadline = kill_children();
    for (LocalRank& local : ranks_) {
      if (!local.clean_up(deadline)) {
        node_.claims.add_stuck_worker(local.worker->pid());
      }
    }
    // Looked for once more, since a tenant can slow or crash a worker before the watch has seen it.
    if (tenant_watch_ && !preemption_) {
      note_tenant(node_.tenants.find());
    }
    if (disturbances_) {
      disturbances_->finish(ranks_);
    }
    pb::NodeReport report;
    for (LocalRank& local : ranks_) {
      if (preemption_) {
        local.yield_to_tenant(*preemption_);
      }
      blot_secrets(*local.report.mutable_rank());
      *report.add_ranks() = std::move(local.report);
    }
    for (const std::string& uuid : claimed_gpus_) {
      node_.claims.release_gpu(uuid);
    }
    if (telemetry) {
      for (pb::PartTelemetry& part : telemetry->finish()) {
        *report.add_telemetry() = std::move(part);
      }
    }
    return report;
  }

 private:
  bool uses_nccl() const { return task_.scope() == pb::SCOPE_COLLECTIVE && !uses_mpi(task_); }

  void require_no_stuck_worker() const {
    if (const auto pid = node_.claims.stuck_worker()) {
      throw Error(ErrorKind::unavailable, describe_stuck_worker(*pid));
    }
  }

  void skip_busy_gpus() {
    for (LocalRank& local : ranks_) {
      for (const pb::Gpu& gpu : local.gpus) {
        const auto other_use = [&] {
          return node_.options.share_gpu ? std::nullopt : node_.monitor.other_use(gpu);
        };
        auto use = node_.claims.claim_gpu(gpu.uuid(), other_use);
        while (use && seconds_since(start_) < kGpuSettleS) {
          std::this_thread::sleep_for(std::chrono::milliseconds(100));
          use = node_.claims.claim_gpu(gpu.uuid(), other_use);
        }
        if (use) {
          end(local, pb::TASK_STATUS_SKIPPED,
              fmt::format("{} is busy: {}", device_name(gpu), *use));
        } else {
          claimed_gpus_.push_back(gpu.uuid());
        }
      }
    }
    release_if_one_failed();
  }

  void skip_busy_node() {
    if (!task_.yield_to_tenants()) {
      return;
    }
    const auto skipped =
        std::ranges::find(ranks_, pb::TASK_STATUS_SKIPPED,
                          [](const LocalRank& local) { return local.rank().status(); });
    const auto tenant = skipped != ranks_.end() ? skipped->rank().reason() : node_.tenants.find();
    if (!tenant) {
      tenant_watch_.emplace(node_.tenants);
      return;
    }
    for (LocalRank& local : ranks_) {
      local.ended.reset();
      end(local, pb::TASK_STATUS_SKIPPED, "the node is busy: " + *tenant);
      local.report.mutable_rank()->set_yielded(true);
    }
  }

  void note_tenant(const std::optional<std::string>& tenant) {
    if (tenant && !preemption_) {
      preemption_ = "a tenant has arrived: " + *tenant;
      end_all(pb::TASK_STATUS_PREEMPTED, *preemption_);
    }
  }

  std::vector<pb::Gpu> gpus_in_use() const {
    std::vector<pb::Gpu> gpus;
    for (const LocalRank& local : ranks_) {
      if (!local.ended) {
        gpus.insert(gpus.end(), local.gpus.begin(), local.gpus.end());
      }
    }
    return gpus;
  }

  void start() {
    if (std::ranges::all_of(ranks_,
                            [](const LocalRank& local) { return local.ended.has_value(); })) {
      return;
    }
    launcher_ =
        std::make_unique<WorkerLauncher>(node_.options, node_.inventory, task_, node_.scratch_root);
    if (uses_mpi(task_)) {
      pmix_ = launcher_->start_pmix(ranks_);
      return;
    }
    for (LocalRank& local : ranks_) {
      launcher_->start_worker(local, {});
    }
  }

  void supervise() {
    auto turn_at = Clock::now();
    while (!std::ranges::all_of(ranks_, [&](const LocalRank& local) { return is_done(local); })) {
      std::vector<pollfd> descriptors = {
          {.fd = inbox_.descriptor(), .events = POLLIN, .revents = 0}};
      for (const ChildProcess* child : children()) {
        child->watch(descriptors);
      }
      ::poll(descriptors.data(), descriptors.size(), kPollMs);
      was_frozen_ |= seconds_since(std::exchange(turn_at, Clock::now())) > kLongestTurnS;
      // Workers first, so that one which has failed by itself is not taken for one we stopped.
      for (LocalRank& local : ranks_) {
        serve_worker(local);
      }
      if (disturbances_) {
        disturbances_->observe(ranks_);
      }
      serve_pmix();
      for (const pb::ToAgent& message : inbox_.take()) {
        obey(message);
      }
      note_tenant(tenant_watch_ ? tenant_watch_->arrival() : std::nullopt);
      release_if_one_failed();
      enforce_deadlines();
      report_progress();
      report_hardware_failure();
    }
  }

  std::vector<ChildProcess*> children() const {
    std::vector<ChildProcess*> all = {pmix_.get()};
    for (const LocalRank& local : ranks_) {
      all.push_back(local.worker.get());
    }
    std::erase(all, nullptr);
    return all;
  }

  // A worker that ended well gets time to exit; a profiler around it, until the deadline.
  bool is_done(const LocalRank& local) const {
    if (!local.ended || local.rank().status() != pb::TASK_STATUS_OK) {
      return local.ended.has_value();
    }
    const bool patient = node_.options.worker_wrapper.empty()
                             ? seconds_since(*local.ended) < kExitPatienceS
                             : seconds_since(start_) < task_.controls().timeout_s();
    return local.worker->exited() || aborted_ || !patient;
  }

  void serve_worker(LocalRank& local) {
    if (!local.worker) {
      return;
    }
    for (pb::FromWorker& message : local.worker->service()) {
      if (local.ended) {
        break;
      }
      if (message.has_phase()) {
        local.enter(message.phase(), seconds_since(start_));
      } else if (message.has_contribution()) {
        forward(message.contribution());
      } else if (message.has_at_gate()) {
        pb::FromAgent arrival;
        arrival.set_at_gate(true);
        uplink_(std::move(arrival));
      } else if (message.has_point()) {
        local.report.add_points()->Swap(message.mutable_point());
      } else if (message.has_omission()) {
        *local.report.add_omissions() = message.omission();
      } else if (message.has_outcome()) {
        const pb::Outcome& outcome = message.outcome();
        end(local, outcome.status(), outcome.reason());
        local.report.mutable_rank()->set_hardware_fault(outcome.hardware_fault());
        local.report.mutable_rank()->mutable_conditions()->insert(outcome.conditions().begin(),
                                                                  outcome.conditions().end());
      }
    }
    if (local.worker->exited() && !local.worker->succeeded() &&
        local.rank().status() == pb::TASK_STATUS_OK) {
      local.ended.reset();
    }
    if (local.worker->exited()) {
      end(local, pb::TASK_STATUS_FAILED, "the worker " + local.worker->describe_exit());
    }
  }

  void serve_pmix() {
    if (!pmix_) {
      return;
    }
    for (const pb::FromWorker& message : pmix_->service()) {
      if (message.has_contribution()) {
        forward(message.contribution());
      }
      for (const pb::RankEnvironment& entry : message.pmix_ready().ranks()) {
        launcher_->start_worker(ranks_.at(entry.rank() - ranks_.front().rank().rank()),
                                to_vector(entry.variables()));
      }
    }
    if (pmix_->exited()) {
      fail(ErrorKind::failed, "the PMIx server {}: {}", pmix_->describe_exit(),
           pmix_->output_tail());
    }
  }

  void forward(const pb::Contribution& contribution) const {
    pb::FromAgent message;
    *message.mutable_contribution() = contribution;
    uplink_(std::move(message));
  }

  void obey(const pb::ToAgent& message) {
    if (message.has_abort()) {
      aborted_ = true;
      if (message.abort().status() == pb::TASK_STATUS_PREEMPTED) {
        preemption_ = message.abort().reason();
      }
      end_all(message.abort().status(), message.abort().reason(), message.abort().interrupted());
      return;
    }
    pb::ToWorker relayed;
    if (message.has_gate_open()) {
      relayed.set_gate_open(true);
    } else {
      *relayed.mutable_gathered() = message.gathered();
    }
    const bool is_fence = pmix_ && message.gathered().sequence() > 0;
    for (ChildProcess* child : children()) {
      if ((child == pmix_.get()) == is_fence) {
        child->send(relayed);
      }
    }
  }

  void release_if_one_failed() {
    const auto failed = std::ranges::find_if(ranks_, [](const LocalRank& local) {
      return local.ended && local.rank().status() != pb::TASK_STATUS_OK;
    });
    if (task_.ranks_cooperate() && failed != ranks_.end()) {
      end_all(pb::TASK_STATUS_CANCELLED,
              "released, since " + describe(failed->rank()) + " cannot go on");
    }
  }

  void enforce_deadlines() {
    const pb::Controls& controls = task_.controls();
    const double elapsed_s = seconds_since(start_);
    for (LocalRank& local : ranks_) {
      if (elapsed_s > controls.timeout_s()) {
        end(local, pb::TASK_STATUS_TIMEOUT,
            "the timeout of " + format_duration(controls.timeout_s()) + " passed");
      } else if (!local.phase.started() && elapsed_s > controls.start_timeout_s()) {
        end(local, pb::TASK_STATUS_TIMEOUT,
            "the start_timeout of " + format_duration(controls.start_timeout_s()) + " passed");
      }
    }
  }

  // The node is as far along as its slowest rank.
  void report_progress() {
    const pb::Phase& slowest =
        std::ranges::min_element(ranks_, {}, [](const LocalRank& local) {
          return std::pair(local.ended.has_value(), local.phase.cases_done());
        })->phase;
    if (slowest.name() != reported_phase_ && seconds_since(reported_at_) >= kProgressIntervalS) {
      reported_at_ = Clock::now();
      reported_phase_ = slowest.name();
      pb::FromAgent message;
      *message.mutable_phase() = slowest;
      uplink_(std::move(message));
    }
  }

  // Said at once, so that it cannot die with the agent and be hidden by a good second try.
  void report_hardware_failure() {
    const auto has_failed = [](const LocalRank& local) {
      return shows_hardware_failure(local.report);
    };
    if (reported_failure_ || std::ranges::none_of(ranks_, has_failed)) {
      return;
    }
    reported_failure_ = true;
    pb::FromAgent message;
    for (const LocalRank& local : ranks_) {
      pb::Rank& rank = *(*message.mutable_interim()->add_ranks() = local.report).mutable_rank();
      if (!local.ended) {
        rank.set_status(pb::TASK_STATUS_CANCELLED);
        rank.set_reason("its agent ended before the task did");
        rank.set_phase(local.phase.name());
      }
      blot_secrets(rank);
    }
    uplink_(std::move(message));
  }

  // A rank keeps the first end that it is given.
  void end(LocalRank& local, pb::TaskStatus status, const std::string& reason,
           bool interrupted = false) const {
    if (local.ended) {
      return;
    }
    local.ended = Clock::now();
    pb::Rank& rank = *local.report.mutable_rank();
    rank.set_status(status);
    rank.set_elapsed_s(seconds_since(start_));
    // A worker waits for its agent, so the time may not be the worker's doing.
    if (was_frozen_ && status == pb::TASK_STATUS_TIMEOUT) {
      rank.set_status(pb::TASK_STATUS_CANCELLED);
      interrupted = true;
    }
    if (interrupted) {
      rank.set_interrupted(true);
    }
    if (status != pb::TASK_STATUS_OK) {
      rank.set_reason(rank.status() == status ? reason : "its agent was frozen, and " + reason);
      if (local.worker) {
        rank.set_phase(local.phase.name());
        local.worker->send_signal(uses_nccl() ? SIGTERM : SIGKILL);
      }
    }
  }

  void end_all(pb::TaskStatus status, const std::string& reason, bool interrupted = false) {
    for (LocalRank& local : ranks_) {
      end(local, status, reason, interrupted);
    }
  }

  // Returns the time by which all of them should be gone.
  Clock::time_point kill_children() const {
    if (uses_nccl() && !std::ranges::all_of(children(), &ChildProcess::exited)) {
      std::this_thread::sleep_for(from_seconds(kNcclStopS));
    }
    for (const ChildProcess* child : children()) {
      child->send_signal(SIGKILL);
    }
    return Clock::now() + from_seconds(kKillPatienceS);
  }

  const NodeResources& node_;
  const pb::TaskSpec& task_;
  TaskInbox& inbox_;
  const Uplink& uplink_;
  Clock::time_point start_ = Clock::now();
  // Declared before the processes, so that their directories are removed after them.
  std::unique_ptr<WorkerLauncher> launcher_;
  std::unique_ptr<ChildProcess> pmix_;
  std::vector<LocalRank> ranks_;
  std::vector<std::string> claimed_gpus_;
  std::string reported_phase_;
  std::optional<TenantWatch> tenant_watch_;
  std::optional<DisturbanceWatch> disturbances_;
  // Why the task gave way.
  std::optional<std::string> preemption_;
  Clock::time_point reported_at_ = start_;
  bool aborted_ = false;
  bool was_frozen_ = false;
  bool reported_failure_ = false;
};

}  // namespace

pb::NodeReport run_task(const NodeResources& node, const pb::TaskSpec& task, TaskInbox& inbox,
                        const Uplink& uplink) {
  return TaskRun(node, task, inbox, uplink).run();
}

}  // namespace fabricbench
