#pragma once

#include <poll.h>
#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/clock/clock.h"
#include "common/process/message_pipe.h"
#include "common/process/subprocess.h"
#include "proto/worker_pipe.pb.h"

namespace fabricbench {

// A worker in a process group of its own, with its pipe and the end of its output. Nothing here
// blocks for long, even on a process that cannot be killed. A worker dies with the thread that
// made this object.
class ChildProcess {
 public:
  // Throws if the program cannot be started.
  ChildProcess(const std::vector<std::string>& command, const Environment& environment);

  void send(const v1::ToWorker& message);
  // Adds the descriptors whose readiness makes service() worth calling.
  void watch(std::vector<pollfd>& descriptors) const;
  // Moves pending input and output along, and returns the messages that have arrived. Once it has
  // noticed the exit, every message has been returned. Throws if the pipe carries garbage.
  std::vector<v1::FromWorker> service();

  // To the whole group.
  void send_signal(int number) const { process_->send_signal(number); }
  // Sends SIGKILL, and waits until `deadline` at most. False if the process is still there.
  bool kill(Clock::time_point deadline);
  // As noticed by service() or kill().
  const std::optional<ExitStatus>& exit_status() const { return process_->exit_status(); }
  bool exited() const { return exit_status().has_value(); }
  // "exited with status 1" or "was killed by signal 11 (SEGV)".
  std::string describe_exit() const;
  // The last few kilobytes of stdout and stderr, printable.
  std::string output_tail() const;
  pid_t pid() const { return process_->pid(); }

 private:
  bool read_output();

  std::optional<MessagePipe> pipe_;
  FileDescriptor output_;
  std::string tail_;
  std::unique_ptr<Subprocess> process_;
};

}  // namespace fabricbench
