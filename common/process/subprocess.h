// The one way to start a program.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/clock/clock.h"

namespace fabricbench {

using Environment = std::map<std::string, std::string>;

Environment current_environment();

// Where a child finds SpawnOptions::channel.
inline constexpr int kChannelDescriptor = 3;

enum class ProcessGroup : std::uint8_t {
  // Signals go to the whole group, and what is left of it is killed when the program ends.
  own,
  // Signals go to the program alone, and it gets those that are sent to the caller's group.
  callers,
};

// The child gets the descriptors named here and no others. Its input is /dev/null, as is an output
// that is not given, and it starts with every signal unblocked and at its default.
struct SpawnOptions {
  Environment environment = current_environment();
  std::optional<int> output;
  std::optional<int> errors;
  std::optional<int> channel;
  ProcessGroup group = ProcessGroup::own;
};

struct ExitStatus {
  // Means nothing if a signal killed it.
  int code = 0;
  std::optional<int> signal;

  bool succeeded() const { return !signal && code == 0; }
  // "exited with status 1" or "was killed by signal 11 (SEGV)".
  std::string describe() const;
};

// A running program, which is killed when this goes out of scope.
class Subprocess {
 public:
  // Looks for the program on this process's PATH. Throws failed if it cannot be started.
  Subprocess(const std::vector<std::string>& command, const SpawnOptions& options);
  Subprocess(const Subprocess&) = delete;
  Subprocess& operator=(const Subprocess&) = delete;
  // Waits half a second at most, since a process that is stuck in a driver cannot be killed.
  ~Subprocess();

  pid_t pid() const { return pid_; }
  // Does nothing once the exit has been noticed.
  void send_signal(int number) const;

  // As last noticed by one of the three below.
  const std::optional<ExitStatus>& exit_status() const { return exit_status_; }
  // Each gives nothing if the program is still running.
  std::optional<ExitStatus> poll();
  std::optional<ExitStatus> wait_until(Clock::time_point deadline);
  ExitStatus wait();

 private:
  void reap(int wait_flags);

  ProcessGroup group_;
  pid_t pid_ = -1;
  std::optional<ExitStatus> exit_status_;
};

struct ToolResult {
  // Absent if it outlasted its time limit, and was killed.
  std::optional<ExitStatus> exit_status;
  // The first MiB of its standard output and error together, trimmed and printable.
  std::string output;

  bool succeeded() const { return exit_status && exit_status->succeeded(); }
};

// Runs a tool to its end. Throws failed if it cannot be started.
ToolResult run_tool(const std::vector<std::string>& command, double time_limit_s);

}  // namespace fabricbench
