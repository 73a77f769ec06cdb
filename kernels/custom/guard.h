// Keeps a custom benchmark's program, and all that it starts, from outliving its worker.
//
// Killing the worker's process group is not enough: torchrun and timeout leave the group, and
// nobody is there to kill it once the agent has been killed. So the program is the child of a
// guard, which is the worker's own executable started again. The guard adopts every orphan below
// it, and kills them all as soon as the worker's end of their socket closes, for whatever reason.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/process/message_pipe.h"
#include "common/process/subprocess.h"

namespace fabricbench {

// A worker asks this first of all, and then does nothing but run_guard().
bool is_guard();
// Returns the exit code.
int run_guard();

// The worker's side. The worker must have no other child processes.
class GuardedProgram {
 public:
  // `output` and `errors` become the program's own. Throws failed.
  GuardedProgram(const std::vector<std::string>& command, int output, int errors);
  GuardedProgram(const GuardedProgram&) = delete;
  GuardedProgram& operator=(const GuardedProgram&) = delete;
  // Returns when the program and its descendants are gone, or have withstood SIGKILL for 15 s.
  ~GuardedProgram();

  // Becomes readable when poll() has something to say.
  int descriptor() const { return channel_->descriptor(); }
  // Nothing while the program runs. Throws failed if the guard has died.
  std::optional<ExitStatus> poll();

 private:
  std::optional<MessagePipe> channel_;
  std::optional<Subprocess> guard_;
  std::optional<ExitStatus> exit_status_;
};

}  // namespace fabricbench
