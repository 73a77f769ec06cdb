#include "kernels/custom/guard.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "common/error.h"
#include "common/files.h"
#include "common/names.h"
#include "common/units.h"
#include "proto/worker_pipe.pb.h"

namespace fabricbench {
namespace {

constexpr const char* kGuardVariable = "FABRICBENCH_GUARD";
// Not "fabricbench...", so that `pkill fabricbench` leaves it to clean up.
constexpr const char* kGuardName = "fb-guard";
constexpr int kGuardPollMs = 20;
// Releasing a GPU's memory can take seconds.
constexpr auto kSweepPatience = std::chrono::seconds(15);
constexpr auto kSweepInterval = std::chrono::milliseconds(5);

// On the socket, the worker sends the command, and the guard answers with the program's exit code,
// or with minus the number of the signal that killed it.
pb::Value to_exit_message(const ExitStatus& status) {
  pb::Value message;
  message.set_integer(status.signal ? -*status.signal : status.code);
  return message;
}

ExitStatus from_exit_message(const pb::Value& message) {
  const int number = static_cast<int>(message.integer());
  return number < 0 ? ExitStatus{.signal = -number} : ExitStatus{.code = number};
}

// From now on, a descendant whose parent ends becomes this process's child.
void adopt_orphans() { ::prctl(PR_SET_CHILD_SUBREAPER, 1); }

// False if no child is left.
bool reap_all_ended() {
  pid_t reaped = 0;
  do {
    reaped = ::waitpid(-1, nullptr, WNOHANG);
  } while (reaped > 0);
  return reaped == 0;
}

// So that a program which waits for a daemon's pid to vanish does not wait for ever.
void reap_ended_orphans(pid_t program) {
  siginfo_t ended = {};
  while (::waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid != 0 &&
         ended.si_pid != program) {
    ::waitpid(ended.si_pid, nullptr, 0);
  }
}

// A child's number cannot pass to a stranger before it is reaped, so no stranger is hit.
void kill_own_children() {
  for (const std::string& name : list_directory("/proc")) {
    const auto pid = static_cast<pid_t>(to_count(name).value_or(0));
    siginfo_t ignored = {};
    if (pid > 0 && ::waitid(P_PID, pid, &ignored, WEXITED | WNOHANG | WNOWAIT) == 0) {
      ::kill(pid, SIGKILL);
    }
  }
}

// One generation at a time: the children of those that die are adopted, and are next.
void kill_descendants(Clock::time_point deadline) {
  while (reap_all_ended() && Clock::now() < deadline) {
    kill_own_children();
    sleep_for(kSweepInterval);
  }
}

// The worker sends nothing after the command, so any event on the socket is its closing.
bool has_hung_up(const MessagePipe& worker, int timeout_ms) {
  pollfd watched{.fd = worker.descriptor(), .events = POLLIN, .revents = 0};
  return ::poll(&watched, 1, timeout_ms) > 0;
}

// Returns once the worker has hung up.
void watch_program(const std::vector<std::string>& command, MessagePipe& worker) {
  Environment environment = current_environment();
  environment.erase(kGuardVariable);
  Subprocess program(command, {.environment = environment,
                               .output = STDOUT_FILENO,
                               .errors = STDERR_FILENO,
                               .group = ProcessGroup::callers});
  // The worker then sees the end of the output as soon as the program's processes have closed it.
  ::close(STDOUT_FILENO);
  ::close(STDERR_FILENO);
  while (!has_hung_up(worker, kGuardPollMs)) {
    reap_ended_orphans(program.pid());
    if (!program.exit_status() && program.poll()) {
      worker.send(to_exit_message(*program.exit_status()));
    }
  }
}

}  // namespace

bool is_guard() { return environment_variable(kGuardVariable).has_value(); }

int run_guard() {
  ::prctl(PR_SET_NAME, kGuardName);
  adopt_orphans();
  // A script's `kill 0` reaches the guard too.
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) {
    static_cast<void>(std::signal(number, SIG_IGN));
  }
  MessagePipe worker((FileDescriptor(kChannelDescriptor)));
  try {
    if (pb::CustomBenchmark request; worker.receive(request)) {
      watch_program(to_vector(request.command()), worker);
    }
  } catch (const Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
  kill_descendants(Clock::now() + kSweepPatience);
  return 0;
}

GuardedProgram::GuardedProgram(const std::vector<std::string>& command, int output, int errors) {
  // If it is the guard that gets killed, the worker cleans up.
  adopt_orphans();
  SocketPair sockets = make_socket_pair();
  channel_.emplace(std::move(sockets.ours));
  Environment environment = current_environment();
  environment[kGuardVariable] = "1";
  // In a group of its own, so that it outlives the agent's killing of the worker's.
  guard_.emplace(std::vector<std::string>{"/proc/self/exe"},
                 SpawnOptions{.environment = environment,
                              .output = output,
                              .errors = errors,
                              .channel = sockets.theirs.get(),
                              .group = ProcessGroup::own});
  sockets.theirs = FileDescriptor();
  pb::CustomBenchmark request;
  request.mutable_command()->Assign(command.begin(), command.end());
  channel_->send(request);
}

GuardedProgram::~GuardedProgram() {
  const auto deadline = Clock::now() + kSweepPatience;
  channel_.reset();
  guard_->wait_until(deadline);
  guard_.reset();
  kill_descendants(deadline);
}

std::optional<ExitStatus> GuardedProgram::poll() {
  if (exit_status_) {
    return exit_status_;
  }
  const bool is_open = channel_->read_some();
  if (pb::Value message; channel_->take(message)) {
    exit_status_ = from_exit_message(message);
  } else if (!is_open) {
    fail(ErrorKind::failed, "the program's guard {}", guard_->wait().describe());
  }
  return exit_status_;
}

}  // namespace fabricbench
