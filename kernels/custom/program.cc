#include "kernels/custom/program.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <optional>

#include "common/clock/clock.h"
#include "common/error.h"
#include "common/files.h"
#include "common/process/message_pipe.h"
#include "common/units.h"

namespace fabricbench {
namespace {

constexpr size_t kMaxProgramOutputBytes = 16 * kMiB;

class Program {
 public:
  explicit Program(const ProgramRun& run) {
    // env starts the program in its own place, and says why if it cannot.
    std::vector<std::string> arguments = {"env", "--"};
    for (const auto& [name, value] : run.variables) {
      arguments.push_back(fmt::format("{}={}", name, value));
    }
    arguments.insert(arguments.end(), run.command.begin(), run.command.end());
    std::vector<char*> pointers(arguments.size() + 1);
    std::ranges::transform(arguments, pointers.begin(),
                           [](std::string& text) { return text.data(); });
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    std::array<FileDescriptor, 2> write_ends;
    for (const int stream : {0, 1}) {
      std::array<int, 2> ends = {-1, -1};
      if (::pipe2(ends.data(), O_CLOEXEC) == 0) {
        posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO + stream);
      }
      outputs_.at(stream) = FileDescriptor(ends[0]);
      write_ends.at(stream) = FileDescriptor(ends[1]);
    }
    // It must not be able to speak to the agent as the worker.
    posix_spawn_file_actions_addclosefrom_np(&actions, kWorkerPipeDescriptor);
    const int error = posix_spawnp(&pid_, "env", &actions, nullptr, pointers.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) {
      fail(ErrorKind::failed, "cannot start {}: {}", run.command.front(), errno_text(error));
    }
  }
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program() {
    if (!wait_status_) {
      ::kill(pid_, SIGKILL);
    }
  }

  // Passes on what it has printed. False if there was nothing.
  bool read_some(const ProgramRun& run) {
    std::array watched = {pollfd{outputs_[0].get(), POLLIN, 0},
                          pollfd{outputs_[1].get(), POLLIN, 0}};
    const bool any = ::poll(watched.data(), watched.size(), wait_status_ ? 0 : 20) > 0;
    for (const int stream : {0, 1}) {
      std::array<char, 16384> chunk{};
      const ssize_t count = watched.at(stream).revents != 0
                                ? ::read(watched.at(stream).fd, chunk.data(), chunk.size())
                                : -1;
      if (count == 0) {
        outputs_.at(stream) = FileDescriptor();
      }
      const std::string_view bytes(chunk.data(), std::max<ssize_t>(0, count));
      printed_bytes_ += bytes.size();
      if (printed_bytes_ > kMaxProgramOutputBytes) {
        fail(ErrorKind::failed, "the program flooded its output, with more than {}",
             format_bytes(kMaxProgramOutputBytes));
      }
      static_cast<void>(std::fwrite(bytes.data(), 1, bytes.size(), stderr));
      if (stream == 0) {
        run.on_output(bytes);
      }
    }
    return any;
  }

  std::optional<int> wait_status() {
    if (int status = 0; !wait_status_ && ::waitpid(pid_, &status, WNOHANG) == pid_) {
      wait_status_ = status;
    }
    return wait_status_;
  }

 private:
  pid_t pid_ = -1;
  std::array<FileDescriptor, 2> outputs_;
  size_t printed_bytes_ = 0;
  std::optional<int> wait_status_;
};

}  // namespace

int run_program(const ProgramRun& run) {
  Program program(run);
  const auto start = Clock::now();
  // Its exit is what ends it, since a child of its own may keep the pipes open.
  for (bool ended = false; program.read_some(run) || !ended;
       ended = program.wait_status().has_value()) {
    if (seconds_since(start) > run.time_limit_s) {
      fail(ErrorKind::failed, "the program did not end within its time_limit of {}",
           format_duration(run.time_limit_s));
    }
  }
  const int status = *program.wait_status();
  if (WIFSIGNALED(status)) {
    fail(ErrorKind::failed, "the program was killed by signal {}", WTERMSIG(status));
  }
  return WEXITSTATUS(status);
}

}  // namespace fabricbench
