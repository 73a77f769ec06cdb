#include "agent/agent.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <unistd.h>

#include <condition_variable>

#include <thread>

#include "agent/backoff.h"
#include "agent/inventory_keeper.h"
#include "agent/tasks/task_table.h"
#include "common/clock/clock.h"
#include "common/host_list.h"
#include "common/rpc/rpc.h"
#include "common/text.h"
#include "domain/agent_protocol.h"
#include "proto/services.grpc.pb.h"

namespace fabricbench {
namespace {

// How long a stopping agent waits for its last reports to be acknowledged.
constexpr double kDrainS = 3;
// How long a one-shot agent goes on dialling a controller that it has lost.
constexpr double kOneShotLingerS = 5;
constexpr const char* kStoppedReason = "its agent was stopped";

using Stream = grpc::ClientReaderWriter<pb::FromAgent, pb::ToAgent>;

// An agent that was killed could not remove its task's directories.
void remove_leftovers(const fs::path& directory, const std::string& prefix) {
  for (const std::string& name : list_directory(directory)) {
    if (std::error_code ignored; name.starts_with(prefix)) {
      fs::remove_all(directory / name, ignored);
    }
  }
}

// Lasts as long as the state directory, so that a restarted agent can take over from a connection
// of its own that the controller still believes in.
std::string lasting_token(const fs::path& file) {
  std::string token = read_attribute(file).value_or("");
  if (token.empty()) {
    token = random_hex(16);
    replace_file(file, token, fs::perms::owner_read | fs::perms::owner_write);
  }
  return printable(token);
}

}  // namespace

class Agent::State {
 public:
  explicit State(AgentOptions options) : options_(std::move(options)) {
    require_valid_node_name(options_.name);
    open_channel(options_.controller);  // Reports a bad address or bad credentials at once.
    if (options_.kubernetes) {
      options_.labels.merge(kubernetes_labels(options_.name));
    }
    prepare_directories();
    keeper_.emplace(options_, outbox_, [this](const std::function<void()>& change) {
      return tasks_->try_changing_node([&] {
        change();
        return renew_resources();
      });
    });
    // A copy of the directory on another machine must not pass for this agent.
    instance_ = lasting_token(scratch_root_ / "instance") + inventory().network_id();
    spool_.emplace(options_.state_directory / "fabricbench-spool");
    tasks_.emplace(renew_resources(), *spool_, outbox_);
    for (const auto& [backend, problem] : inventory().backend_problems()) {
      spdlog::warn("the {} backend cannot be used: {}", backend, problem);
    }
  }

  State(const State&) = delete;
  State& operator=(const State&) = delete;
  // The keeper's thread uses the tasks, which use the keeper's inventory.
  ~State() { keeper_->close(); }

  const pb::Inventory& inventory() const { return keeper_->inventory(); }

  void run(const std::stop_token& stop) {
    Backoff backoff;
    std::string last_error;
    const auto start = Clock::now();
    std::optional<Clock::time_point> lost_at;
    while (!stop.stop_requested()) {
      bool welcomed = false;
      const grpc::Status status = serve_one_connection(stop, welcomed);
      tasks_->interrupt_cooperating("its agent lost the controller");
      if (status.error_code() == grpc::StatusCode::INVALID_ARGUMENT) {
        throw to_error(status, options_.controller);
      }
      // A one-shot controller comes late and leaves first, which is no news.
      if (!stop.stop_requested() && !options_.one_shot_wait_s &&
          (welcomed || status.error_message() != last_error)) {
        spdlog::warn("not connected: {}; trying again",
                     status.ok() ? "the controller has closed the stream"
                                 : to_error(status, options_.controller).what());
      }
      last_error = status.error_message();
      lost_at = welcomed ? Clock::now() : lost_at;
      if (options_.one_shot_wait_s && lost_at && seconds_since(*lost_at) > kOneShotLingerS) {
        break;
      }
      if (options_.one_shot_wait_s && !lost_at &&
          seconds_since(start) > *options_.one_shot_wait_s) {
        fail(ErrorKind::unavailable, "the first node, {}, never came: {}",
             options_.controller.host(), last_error);
      }
      std::mutex mutex;
      std::unique_lock lock(mutex);
      std::condition_variable_any().wait_for(
          lock, stop, from_seconds(backoff.next_wait_s(welcomed)), [] { return false; });
    }
    tasks_->close(kStoppedReason);
  }

 private:
  // No task may be running.
  NodeResources renew_resources() {
    tenants_.emplace(options_, inventory(), keeper_->monitor(), claims_);
    return {.options = options_,
            .inventory = inventory(),
            .monitor = keeper_->monitor(),
            .scratch_root = scratch_root_,
            .claims = claims_,
            .tenants = *tenants_};
  }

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

  std::optional<std::string> out_of_order() {
    const auto pid = claims_.stuck_worker();
    return pid ? std::optional(describe_stuck_worker(*pid)) : std::nullopt;
  }

  pb::FromAgent heartbeat(bool leaving) {
    pb::FromAgent message;
    message.mutable_heartbeat()->set_leaving(leaving);
    if (const auto reason = out_of_order()) {
      message.mutable_heartbeat()->set_out_of_order(*reason);
    }
    return message;
  }

  // Opens the outbox with a Hello, and the reports that are still owed.
  void greet() {
    pb::FromAgent message;
    pb::Hello& hello = *message.mutable_hello();
    hello.set_instance(instance_);
    hello.set_protocol(kAgentProtocol);
    pb::Node& node = *hello.mutable_node();
    node.set_name(options_.name);
    node.mutable_labels()->insert(options_.labels.begin(), options_.labels.end());
    if (const auto reason = out_of_order()) {
      node.set_out_of_order(*reason);
    }
    // In this order, a task that ends meanwhile is listed twice, and not never.
    for (const std::string& attempt : tasks_->attempts()) {
      hello.add_attempts(attempt);
    }
    for (const pb::FromAgent& report : spool_->reports()) {
      hello.add_attempts(report.attempt());
    }
    hello.set_unix_ms(now_unix_ms());
    keeper_->greet_with(std::move(message));
    for (pb::FromAgent& report : spool_->reports()) {
      outbox_.send(std::move(report));
    }
  }

  void write_until_stopped(const std::stop_token& stop, Stream& stream) {
    bool was_out_of_order = out_of_order().has_value();
    for (auto beat_at = Clock::now() + from_seconds(kHeartbeatS); !stop.stop_requested();) {
      const auto message = outbox_.take(stop, beat_at);
      // A report may start the next round, so the controller must know the node's condition first.
      if ((message && message->has_report()) || (!message && Clock::now() >= beat_at)) {
        const pb::FromAgent beat = heartbeat(false);
        const bool is_out_of_order = beat.heartbeat().has_out_of_order();
        if (std::exchange(was_out_of_order, is_out_of_order) != is_out_of_order ||
            (!message && (tasks_->is_busy() || keeper_->is_busy()))) {
          stream.Write(beat);
        }
        beat_at = Clock::now() + from_seconds(kHeartbeatS);
      }
      if (message) {
        stream.Write(*message);
      }
    }
  }

  void obey(const pb::ToAgent& message) {
    if (message.has_acknowledged()) {
      spool_->remove(message.attempt());
    } else if (message.has_take_inventory()) {
      keeper_->retake(message.attempt());
    } else if (!message.has_assignment()) {
      tasks_->deliver(message);
    } else {
      for (const std::string& attempt : message.assignment().acknowledged_attempts()) {
        spool_->remove(attempt);
      }
      spdlog::info("{} starts {}", options_.name,
                   printable(message.assignment().task().benchmark()));
      tasks_->start(expand_assignment(message.assignment(), options_.name));
    }
  }

  // Reports what was running as interrupted, so that it is tried again if the agent comes back.
  void drain(const std::atomic<bool>& connected) {
    outbox_.send(heartbeat(true));
    tasks_->close(kStoppedReason);
    for (const auto start = Clock::now();
         connected && !spool_->is_empty() && seconds_since(start) < kDrainS;) {
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
  }

  grpc::Status serve_one_connection(const std::stop_token& stop, bool& welcomed) {
    std::unique_ptr<pb::Agents::Stub> stub;
    try {
      // Credentials are read anew for each connection, and may be halfway through a renewal.
      stub = pb::Agents::NewStub(open_channel(options_.controller));
    } catch (const Error& error) {
      return to_status(Error(ErrorKind::unavailable, error.what()));
    }
    grpc::ClientContext context;
    std::atomic<bool> connected = false;
    const std::stop_callback on_stop(stop, [&] {
      drain(connected);
      context.TryCancel();
    });
    const auto stream = stub->Attach(&context);
    greet();
    {
      const std::jthread writer(
          [&](const std::stop_token& done) { write_until_stopped(done, *stream); });
      try {
        for (pb::ToAgent message; stream->Read(&message);) {
          if (message.has_welcome()) {
            connected = welcomed = true;
            spdlog::info("{} is connected to {}", options_.name, options_.controller.address);
          } else {
            obey(message);
          }
        }
      } catch (const std::exception& error) {
        spdlog::error("cannot do what the controller asks: {}", error.what());
        context.TryCancel();
      }
      connected = false;
      outbox_.close();
    }
    return stream->Finish();
  }

  AgentOptions options_;
  std::string instance_;
  std::optional<TemporaryDirectory> temporary_state_;
  fs::path scratch_root_;
  FileDescriptor state_lock_;
  NodeClaims claims_;
  Outbox outbox_;
  std::optional<InventoryKeeper> keeper_;
  std::optional<Tenants> tenants_;
  std::optional<Spool> spool_;
  std::optional<TaskTable> tasks_;
};

Agent::Agent(AgentOptions options) : state_(std::make_unique<State>(std::move(options))) {}
Agent::~Agent() = default;
const pb::Inventory& Agent::inventory() const { return state_->inventory(); }
void Agent::run(const std::stop_token& stop) { state_->run(stop); }

}  // namespace fabricbench
