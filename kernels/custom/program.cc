#include "kernels/custom/program.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <optional>

#include "common/clock/clock.h"
#include "common/error.h"
#include "common/files.h"
#include "common/units.h"
#include "kernels/custom/guard.h"

namespace fabricbench {
namespace {

constexpr size_t kMaxProgramOutputBytes = 16 * kMiB;
constexpr int kOutputPollMs = 20;
// After the program's exit, a child of it such as tee has this long to pass its output on.
constexpr double kLateOutputS = 0.2;

// Reads the program's standard output and error, and copies both to our standard error.
class ProgramOutput {
 public:
  ProgramOutput(const ProgramRun& run, FileDescriptor output, FileDescriptor errors)
      : run_(run), output_(std::move(output)), errors_(std::move(errors)) {}

  bool is_closed() const { return !output_ && !errors_; }

  // Waits a moment at most, and no longer than until `also` is readable.
  void read_some(int also = -1) {
    std::array watched = {pollfd{output_.get(), POLLIN, 0}, pollfd{errors_.get(), POLLIN, 0},
                          pollfd{also, POLLIN, 0}};
    ::poll(watched.data(), watched.size(), kOutputPollMs);
    if (watched[0].revents != 0) {
      run_.on_output(take(output_));
    }
    if (watched[1].revents != 0) {
      take(errors_);
    }
  }

 private:
  // Closes the stream at its end.
  std::string take(FileDescriptor& stream) {
    // All that a pipe holds by default.
    std::string bytes(64 * kKiB, '\0');
    const ssize_t count = ::read(stream.get(), bytes.data(), bytes.size());
    if (count == 0) {
      stream = FileDescriptor();
    }
    bytes.resize(count > 0 ? count : 0);
    printed_bytes_ += bytes.size();
    if (printed_bytes_ > kMaxProgramOutputBytes) {
      fail(ErrorKind::failed, "the program flooded its output, with more than {}",
           format_bytes(kMaxProgramOutputBytes));
    }
    static_cast<void>(std::fwrite(bytes.data(), 1, bytes.size(), stderr));
    return bytes;
  }

  const ProgramRun& run_;
  FileDescriptor output_;
  FileDescriptor errors_;
  size_t printed_bytes_ = 0;
};

// env sets the variables, finds the program, and says why if it cannot start it.
std::vector<std::string> command_line(const ProgramRun& run) {
  std::vector<std::string> arguments = {"env", "--"};
  for (const auto& [name, value] : run.variables) {
    arguments.push_back(fmt::format("{}={}", name, value));
  }
  arguments.insert(arguments.end(), run.command.begin(), run.command.end());
  return arguments;
}

}  // namespace

int run_program(const ProgramRun& run) {
  Pipe output_pipe = make_pipe();
  Pipe error_pipe = make_pipe();
  ProgramOutput output(run, std::move(output_pipe.read_end), std::move(error_pipe.read_end));
  GuardedProgram program(command_line(run), output_pipe.write_end.get(),
                         error_pipe.write_end.get());
  output_pipe.write_end = FileDescriptor();
  error_pipe.write_end = FileDescriptor();

  const auto start = Clock::now();
  std::optional<ExitStatus> status;
  while (!status) {
    if (seconds_since(start) > run.time_limit_s) {
      fail(ErrorKind::failed, "the program did not end within its time_limit of {}",
           format_duration(run.time_limit_s));
    }
    output.read_some(program.descriptor());
    status = program.poll();
  }
  // A child of its own may keep the pipes open for ever. They are read at least once, however late.
  const auto exited_at = Clock::now();
  do {
    output.read_some();
  } while (!output.is_closed() && seconds_since(exited_at) < kLateOutputS);
  if (status->signal) {
    fail(ErrorKind::failed, "the program was killed by signal {}", *status->signal);
  }
  return status->code;
}

}  // namespace fabricbench
