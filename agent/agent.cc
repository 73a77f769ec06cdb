#include "agent/agent.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <unistd.h>

#include <condition_variable>
#include <list>
#include <random>
#include <thread>

#include "agent/inventory.h"
#include "agent/task_runner.h"
#include "agent/worker_environment.h"
#include "common/clock.h"
#include "common/host_list.h"
#include "common/rpc.h"
#include "common/text.h"
#include "proto/services.grpc.pb.h"

namespace fabricbench {
namespace {

constexpr double kFirstBackoffS = 0.1;
constexpr double kLongestBackoffS = 5;

// A task on a thread of its own. Destroying it ends the task and waits for its workers to go.
class RunningTask {
 public:
  RunningTask(const NodeResources& node, pb::TaskSpec task, const Uplink& send)
      : task_(std::move(task)), thread_([this, &node, &send] {
          const Uplink uplink = [&](pb::FromAgent message) {
            message.set_attempt(task_.attempt());
            send(std::move(message));
          };
          pb::FromAgent message;
          *message.mutable_report() = run_task(node, task_, inbox_, uplink);
          uplink(std::move(message));
        }) {}
  RunningTask(const RunningTask&) = delete;
  RunningTask& operator=(const RunningTask&) = delete;

  ~RunningTask() {
    pb::ToAgent message;
    message.mutable_abort()->set_status(pb::TASK_STATUS_CANCELLED);
    message.mutable_abort()->set_reason("the agent gave the task up");
    inbox_.push(std::move(message));
  }

  // Only probes of different rails run side by side.
  bool stands_in_the_way_of(const pb::TaskSpec& next, const std::string& node) const {
    const std::string own = pinned_interface(task_, node);
    const std::string wanted = pinned_interface(next, node);
    return own.empty() || wanted.empty() || own == wanted;
  }

  void deliver(const pb::ToAgent& message) {
    if (message.attempt() == task_.attempt()) {
      inbox_.push(message);
    }
  }

 private:
  pb::TaskSpec task_;
  TaskInbox inbox_;
  std::jthread thread_;
};

// An agent that was killed could not remove its task's directories.
void remove_leftovers(const fs::path& directory, const std::string& prefix) {
  for (const std::string& name : list_directory(directory)) {
    if (std::error_code ignored; name.starts_with(prefix)) {
      fs::remove_all(directory / name, ignored);
    }
  }
}

}  // namespace

class Agent::State {
 public:
  explicit State(AgentOptions options) : options_(std::move(options)) {
    require_valid_node_name(options_.name);
    open_channel(options_.controller);  // Reports a bad address or bad credentials at once.
    prepare_directories();
    inventory_ = take_inventory(options_, *monitor_);
    for (const auto& [backend, problem] : inventory_.backend_problems()) {
      spdlog::warn("the {} backend cannot be used: {}", backend, problem);
    }
  }

  const pb::Inventory& inventory() const { return inventory_; }

  void run(const std::stop_token& stop) {
    std::minstd_rand random(std::random_device{}());
    double backoff_s = kFirstBackoffS;
    std::string last_error;
    while (!stop.stop_requested()) {
      bool welcomed = false;
      const grpc::Status status = serve_one_connection(stop, welcomed);
      if (status.error_code() == grpc::StatusCode::INVALID_ARGUMENT) {
        throw to_error(status, options_.controller);
      }
      if (!stop.stop_requested() && (welcomed || status.error_message() != last_error)) {
        spdlog::warn("not connected to {}: {}; trying again", options_.controller.address,
                     status.error_message());
      }
      last_error = status.error_message();
      backoff_s = welcomed ? kFirstBackoffS : std::min(2 * backoff_s, kLongestBackoffS);
      // The jitter keeps a cluster's agents from all coming back at once.
      const double wait_s = std::uniform_real_distribution(backoff_s / 2, backoff_s)(random);
      std::mutex mutex;
      std::unique_lock lock(mutex);
      std::condition_variable_any().wait_for(lock, stop, from_seconds(wait_s),
                                             [] { return false; });
    }
  }

 private:
  void prepare_directories() {
    if (options_.state_directory.empty()) {
      options_.state_directory = temporary_state_.emplace(socket_directory_root()).path();
    }
    scratch_root_ = fs::absolute(options_.state_directory / "fabricbench-scratch");
    std::error_code error;
    fs::create_directories(scratch_root_, error);
    state_lock_ = FileDescriptor(::open(scratch_root_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (error || !state_lock_ || ::access(scratch_root_.c_str(), W_OK) != 0) {
      fail(ErrorKind::bad_input, "cannot write to the state directory {}: {}",
           options_.state_directory.string(), error ? error.message() : errno_text());
    }
    if (::flock(state_lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      fail(ErrorKind::bad_input, "another agent is using the state directory {}",
           options_.state_directory.string());
    }
    remove_leftovers(scratch_root_, "task-");
    if (!options_.storage_directory.empty()) {
      if (::access((options_.storage_directory / ".").c_str(), W_OK) != 0) {
        fail(ErrorKind::bad_input, "cannot write to the storage directory {}: {}",
             options_.storage_directory.string(), errno_text());
      }
      remove_leftovers(options_.storage_directory, storage_prefix(options_));
    }
  }

  pb::FromAgent hello() const {
    pb::FromAgent message;
    message.mutable_hello()->set_instance(instance_);
    pb::Node& node = *message.mutable_hello()->mutable_node();
    node.set_name(options_.name);
    node.mutable_labels()->insert(options_.labels.begin(), options_.labels.end());
    *node.mutable_inventory() = inventory_;
    return message;
  }

  grpc::Status serve_one_connection(const std::stop_token& stop, bool& welcomed) {
    const auto stub = pb::Agents::NewStub(open_channel(options_.controller));
    grpc::ClientContext context;
    const std::stop_callback on_stop(stop, [&] { context.TryCancel(); });
    const auto stream = stub->Attach(&context);
    stream->Write(hello());

    const NodeResources node{.options = options_,
                             .inventory = inventory_,
                             .monitor = *monitor_,
                             .scratch_root = scratch_root_,
                             .claims = claims_};
    std::mutex writing;
    const Uplink send = [&](const pb::FromAgent& message) {
      const std::scoped_lock lock(writing);
      stream->Write(message);
    };
    std::list<RunningTask> tasks;
    for (pb::ToAgent message; stream->Read(&message);) {
      if (message.has_welcome()) {
        welcomed = true;
        spdlog::info("{} is connected to {}", options_.name, options_.controller.address);
      } else if (message.has_task()) {
        spdlog::info("{} starts {}", options_.name, message.task().benchmark());
        tasks.remove_if([&](const RunningTask& task) {
          return task.stands_in_the_way_of(message.task(), options_.name);
        });
        tasks.emplace_back(node, message.task(), send);
      } else {
        for (RunningTask& task : tasks) {
          task.deliver(message);
        }
      }
    }
    tasks.clear();
    return stream->Finish();
  }

  AgentOptions options_;
  std::string instance_ = random_hex(16);
  std::optional<TemporaryDirectory> temporary_state_;
  fs::path scratch_root_;
  FileDescriptor state_lock_;
  std::unique_ptr<GpuMonitor> monitor_ = open_gpu_monitor();
  pb::Inventory inventory_;
  NodeClaims claims_;
};

Agent::Agent(AgentOptions options) : state_(std::make_unique<State>(std::move(options))) {}
Agent::~Agent() = default;
const pb::Inventory& Agent::inventory() const { return state_->inventory(); }
void Agent::run(const std::stop_token& stop) { state_->run(stop); }

}  // namespace fabricbench
