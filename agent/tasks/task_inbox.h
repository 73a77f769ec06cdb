#pragma once

#include <deque>
#include <mutex>

#include "common/files.h"
#include "common/names.h"
#include "proto/agent_stream.pb.h"

namespace fabricbench {

// Carries the controller's messages to a running task's thread.
class TaskInbox {
 public:
  TaskInbox();
  void push(pb::ToAgent message);
  std::deque<pb::ToAgent> take();
  // Readable while there is something to take.
  int descriptor() const { return signal_.get(); }

 private:
  FileDescriptor signal_;
  std::mutex mutex_;
  std::deque<pb::ToAgent> messages_;
};

}  // namespace fabricbench
