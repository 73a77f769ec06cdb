#include "agent/tasks/task_processes.h"

#include <poll.h>

#include <algorithm>
#include <csignal>

#include "agent/workers/task_traits.h"
#include "common/error.h"

namespace fabricbench {
namespace {

constexpr int kPollMs = 20;
// From a worker's last message to its exit.
constexpr double kExitPatienceS = 10;
// Between asking workers to stop their kernels and killing them.
constexpr double kStopNoticeS = 1.5;
// Releasing a GPU's memory can take seconds. The controller's patience is longer than this.
constexpr double kKillPatienceS = 15;

}  // namespace

void TaskProcesses::start() {
  if (ranks_.have_all_ended()) {
    return;
  }
  launcher_ =
      std::make_unique<WorkerLauncher>(node_.options, node_.inventory, task_, node_.scratch_root);
  if (traits_of(task_transport(task_)).needs_pmix) {
    // serve_pmix() starts the workers, once the server has said what their environment must be.
    pmix_ = launcher_->start_pmix(ranks_.all());
    return;
  }
  for (LocalRank& local : ranks_.all()) {
    launcher_->start_worker(local, {});
  }
}

std::vector<ChildProcess*> TaskProcesses::children() const {
  std::vector<ChildProcess*> all = {pmix_.get()};
  for (const LocalRank& local : ranks_.all()) {
    all.push_back(local.worker.get());
  }
  std::erase(all, nullptr);
  return all;
}

void TaskProcesses::wait_for_input(int also) const {
  std::vector<pollfd> descriptors = {{.fd = also, .events = POLLIN, .revents = 0}};
  for (const ChildProcess* child : children()) {
    child->watch(descriptors);
  }
  ::poll(descriptors.data(), descriptors.size(), kPollMs);
}

void TaskProcesses::serve_workers() {
  for (LocalRank& local : ranks_.all()) {
    if (local.worker) {
      serve_worker(local);
    }
  }
}

void TaskProcesses::serve_worker(LocalRank& local) {
  for (pb::FromWorker& message : local.worker->service()) {
    if (local.ended) {
      break;
    }
    if (message.has_contribution()) {
      forward(message.contribution());
    } else if (message.has_at_gate()) {
      pb::FromAgent arrival;
      arrival.set_at_gate(true);
      uplink_(std::move(arrival));
    } else {
      ranks_.record(local, std::move(message));
    }
  }
  if (const auto& status = local.worker->exit_status()) {
    ranks_.record_exit(local, *status);
  }
}

void TaskProcesses::serve_pmix() {
  if (!pmix_) {
    return;
  }
  const std::uint32_t first_rank = ranks_.all().front().rank().rank();
  for (const pb::FromWorker& message : pmix_->service()) {
    if (message.has_contribution()) {
      forward(message.contribution());
    }
    for (const pb::RankEnvironment& entry : message.pmix_ready().ranks()) {
      launcher_->start_worker(ranks_.all().at(entry.rank() - first_rank),
                              to_vector(entry.variables()));
    }
  }
  if (pmix_->exited()) {
    fail(ErrorKind::failed, "the PMIx server {}: {}", pmix_->describe_exit(), pmix_->output_tail());
  }
}

void TaskProcesses::forward(const pb::Contribution& contribution) const {
  pb::FromAgent message;
  *message.mutable_contribution() = contribution;
  uplink_(std::move(message));
}

void TaskProcesses::relay(const pb::ToAgent& message) {
  pb::ToWorker relayed;
  if (message.has_gate_open()) {
    relayed.set_gate_open(true);
  } else {
    *relayed.mutable_gathered() = message.gathered();
  }
  // With a PMIx server, only the first rendezvous is the workers' own. The rest are its fences.
  if (pmix_ && message.gathered().sequence() > 0) {
    pmix_->send(relayed);
    return;
  }
  for (const LocalRank& local : ranks_.all()) {
    if (local.worker) {
      local.worker->send(relayed);
    }
  }
}

bool TaskProcesses::is_waiting_for_an_exit() const {
  return std::ranges::any_of(ranks_.all(), [&](const LocalRank& local) {
    if (!local.ended || local.rank().status() != pb::TASK_STATUS_OK || local.worker->exited()) {
      return false;
    }
    return node_.options.worker_wrapper.empty()
               ? node_.time.seconds_since(*local.ended) < kExitPatienceS
               : ranks_.elapsed_s() < task_.controls().timeout_s();
  });
}

void TaskProcesses::stop() {
  if (needs_notice_to_stop(task_) && !std::ranges::all_of(children(), &ChildProcess::exited)) {
    node_.time.sleep_for(from_seconds(kStopNoticeS));
  }
  for (const ChildProcess* child : children()) {
    child->send_signal(SIGKILL);
  }
  const auto deadline = Clock::now() + from_seconds(kKillPatienceS);
  for (LocalRank& local : ranks_.all()) {
    if (!local.clean_up(deadline)) {
      node_.claims.add_stuck_worker(local.worker->pid());
    }
  }
}

}  // namespace fabricbench
