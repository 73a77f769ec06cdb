#pragma once

#include "domain/reason.h"

namespace fabricbench {

// How a task or a rank ends that does not end well.
struct Ending {
  pb::TaskStatus status = pb::TASK_STATUS_UNSPECIFIED;
  Reason reason;
  // An agent or the controller went away, so the task deserves another try.
  bool interrupted = false;
};

// Works on a Rank, a Task and an Abort.
template <typename Message>
void set_ending(const Ending& ending, Message& message) {
  message.set_status(ending.status);
  set_reason(ending.reason, message);
  if constexpr (requires { message.interrupted(); }) {
    if (ending.interrupted) {
      message.set_interrupted(true);
    }
  }
}

}  // namespace fabricbench
