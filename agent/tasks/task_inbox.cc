#include "agent/tasks/task_inbox.h"

#include <sys/eventfd.h>

namespace fabricbench {

TaskInbox::TaskInbox() : signal_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

void TaskInbox::push(pb::ToAgent message) {
  const std::scoped_lock lock(mutex_);
  messages_.push_back(std::move(message));
  ::eventfd_write(signal_.get(), 1);
}

std::deque<pb::ToAgent> TaskInbox::take() {
  const std::scoped_lock lock(mutex_);
  eventfd_t ignored = 0;
  ::eventfd_read(signal_.get(), &ignored);
  return std::exchange(messages_, {});
}

}  // namespace fabricbench
