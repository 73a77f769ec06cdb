#include "common/process/child_process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <thread>

#include "common/clock/clock.h"
#include "common/error.h"
#include "common/text.h"

namespace fabricbench {
namespace {

constexpr size_t kOutputTailBytes = 4096;

// The null-terminated array that exec takes.
std::vector<char*> c_strings(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (auto& text : strings) {
    pointers.push_back(text.data());
  }
  pointers.push_back(nullptr);
  return pointers;
}

// posix_spawn, since gRPC's threads make fork unsafe.
pid_t spawn(std::vector<std::string> command, const Environment& environment, int pipe,
            int output) {
  std::vector<std::string> variables;
  for (const auto& [name, value] : environment) {
    variables.push_back(fmt::format("{}={}", name, value));
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&actions, pipe, kWorkerPipeDescriptor);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addclosefrom_np(&actions, kWorkerPipeDescriptor + 1);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  pid_t pid = -1;
  const int error = posix_spawnp(&pid, command.front().c_str(), &actions, &attributes,
                                 c_strings(command).data(), c_strings(variables).data());
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  if (error != 0) {
    fail(ErrorKind::failed, "cannot start {}: {}", command.front(), errno_text(error));
  }
  return pid;
}

bool readable(int descriptor) {
  pollfd watched{.fd = descriptor, .events = POLLIN, .revents = 0};
  return ::poll(&watched, 1, 0) > 0;
}

}  // namespace

Environment current_environment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    if (const size_t equals = variable.find('='); equals != std::string_view::npos) {
      environment.emplace(variable.substr(0, equals), variable.substr(equals + 1));
    }
  }
  return environment;
}

ChildProcess::ChildProcess(const std::vector<std::string>& command,
                           const Environment& environment) {
  std::array<int, 2> sockets = {-1, -1};
  std::array<int, 2> output = {-1, -1};
  const bool made = ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets.data()) == 0 &&
                    ::pipe2(output.data(), O_CLOEXEC) == 0;
  const FileDescriptor child_socket(sockets[1]);
  const FileDescriptor child_output(output[1]);
  pipe_.emplace(FileDescriptor(sockets[0]));
  output_ = FileDescriptor(output[0]);
  if (!made) {
    fail(ErrorKind::failed, "cannot make a worker's pipes: {}", errno_text());
  }
  pid_ = spawn(command, environment, child_socket.get(), child_output.get());
}

ChildProcess::~ChildProcess() { kill(Clock::now() + std::chrono::milliseconds(500)); }

void ChildProcess::send(const v1::ToWorker& message) {
  if (pipe_) {
    pipe_->queue(message);
    pipe_->write_some();
  }
}

void ChildProcess::watch(std::vector<pollfd>& descriptors) const {
  if (pipe_) {
    const short events = pipe_->has_unsent() ? POLLIN | POLLOUT : POLLIN;
    descriptors.push_back({.fd = pipe_->descriptor(), .events = events, .revents = 0});
  }
  if (output_) {
    descriptors.push_back({.fd = output_.get(), .events = POLLIN, .revents = 0});
  }
}

std::vector<v1::FromWorker> ChildProcess::service() {
  reap();
  // A live process gets a bounded share of our time; a dead one's buffers are emptied.
  const int reads = exited() ? 256 : 4;
  for (int i = 0; i < reads && read_output(); ++i) {
  }
  std::vector<v1::FromWorker> messages;
  if (pipe_ && pipe_->has_unsent()) {
    pipe_->write_some();
  }
  for (int i = 0; i < reads && pipe_ && readable(pipe_->descriptor()); ++i) {
    const bool open = pipe_->read_some();
    for (v1::FromWorker message; pipe_->take(message);) {
      messages.push_back(message);
    }
    if (!open) {
      pipe_.reset();
    }
  }
  return messages;
}

bool ChildProcess::read_output() {
  if (!output_ || !readable(output_.get())) {
    return false;
  }
  std::array<char, 16384> chunk{};
  const ssize_t count = ::read(output_.get(), chunk.data(), chunk.size());
  if (count <= 0) {
    output_ = FileDescriptor();
    return false;
  }
  tail_.append(chunk.data(), count);
  tail_.erase(0, tail_.size() - std::min(tail_.size(), kOutputTailBytes));
  return true;
}

void ChildProcess::reap() {
  siginfo_t ended = {};
  if (exited() || ::waitid(P_PID, pid_, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 ||
      ended.si_pid == 0) {
    return;
  }
  // Until it is reaped, the group's number cannot pass to anyone else.
  send_signal(SIGKILL);
  int status = 0;
  ::waitpid(pid_, &status, 0);
  wait_status_ = status;
}

void ChildProcess::send_signal(int number) const {
  if (!exited()) {
    ::kill(-pid_, number);
  }
}

bool ChildProcess::kill(Clock::time_point deadline) {
  send_signal(SIGKILL);
  for (reap(); !exited() && Clock::now() < deadline; reap()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }

  read_output();
  return exited();
}

std::string ChildProcess::describe_exit() const {
  const int status = wait_status_.value_or(0);
  if (WIFSIGNALED(status)) {
    const char* name = sigabbrev_np(WTERMSIG(status));
    return fmt::format("was killed by signal {} ({})", WTERMSIG(status),
                       name != nullptr ? name : "?");
  }
  return fmt::format("exited with status {}", WEXITSTATUS(status));
}

std::string ChildProcess::output_tail() const { return trim(printable(tail_)); }

}  // namespace fabricbench
