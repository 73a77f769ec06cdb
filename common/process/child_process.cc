#include "common/process/child_process.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "common/clock/clock.h"
#include "common/text.h"

namespace fabricbench {
namespace {

constexpr size_t kOutputTailBytes = 4096;

bool readable(int descriptor) {
  pollfd watched{.fd = descriptor, .events = POLLIN, .revents = 0};
  return ::poll(&watched, 1, 0) > 0;
}

}  // namespace

ChildProcess::ChildProcess(const std::vector<std::string>& command,
                           const Environment& environment) {
  SocketPair sockets = make_socket_pair();
  pipe_.emplace(std::move(sockets.ours));
  Pipe output = make_pipe();
  output_ = std::move(output.read_end);
  process_ = std::make_unique<Subprocess>(command, SpawnOptions{.environment = environment,
                                                                .output = output.write_end.get(),
                                                                .errors = output.write_end.get(),
                                                                .channel = sockets.theirs.get()});
}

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
  process_->poll();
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

bool ChildProcess::kill(Clock::time_point deadline) {
  send_signal(SIGKILL);
  process_->wait_until(deadline);
  read_output();
  return exited();
}

std::string ChildProcess::describe_exit() const {
  return process_->exit_status().value_or(ExitStatus()).describe();
}

std::string ChildProcess::output_tail() const { return trim(printable(tail_)); }

}  // namespace fabricbench
