#include "common/process/message_pipe.h"

#include <endian.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <thread>

#include "common/error.h"
#include "common/units.h"

namespace fabricbench {
namespace {

constexpr size_t kLengthBytes = 4;
constexpr size_t kMaxPipeMessageBytes = 256 * kMiB;

bool should_retry() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

SocketPair make_socket_pair() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail(ErrorKind::failed, "cannot make a pair of sockets: {}", errno_text());
  }
  return {.ours = FileDescriptor(ends[0]), .theirs = FileDescriptor(ends[1])};
}

bool MessagePipe::send(const google::protobuf::MessageLite& message) {
  queue(message);
  while (write_some()) {
    if (!has_unsent()) {
      return true;
    }
    wait_until(POLLOUT);
  }
  return false;
}

bool MessagePipe::receive(google::protobuf::MessageLite& message) {
  while (!take(message)) {
    wait_until(POLLIN);
    if (!read_some()) {
      return false;
    }
  }
  return true;
}

void MessagePipe::queue(const google::protobuf::MessageLite& message) {
  const std::uint32_t length = htole32(static_cast<std::uint32_t>(message.ByteSizeLong()));
  unsent_.append(reinterpret_cast<const char*>(&length), kLengthBytes);
  message.AppendToString(&unsent_);
}

bool MessagePipe::write_some() {
  const ssize_t count =
      ::send(socket_.get(), unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (count < 0 && !should_retry()) {
    unsent_.clear();
    return false;
  }
  unsent_.erase(0, count < 0 ? 0 : count);
  return true;
}

bool MessagePipe::read_some() {
  std::array<char, 65536> chunk{};
  const ssize_t count = ::recv(socket_.get(), chunk.data(), chunk.size(), MSG_DONTWAIT);
  if (count <= 0) {
    return count < 0 && should_retry();
  }
  unread_.append(chunk.data(), count);
  return true;
}

bool MessagePipe::take(google::protobuf::MessageLite& message) {
  if (unread_.size() < kLengthBytes) {
    return false;
  }
  std::uint32_t length = 0;
  std::memcpy(&length, unread_.data(), kLengthBytes);
  length = le32toh(length);
  if (length <= kMaxPipeMessageBytes && unread_.size() < kLengthBytes + length) {
    return false;
  }
  if (length > kMaxPipeMessageBytes ||
      !message.ParseFromArray(unread_.data() + kLengthBytes, static_cast<int>(length))) {
    fail(ErrorKind::failed, "the worker pipe carried something that is not a message");
  }
  unread_.erase(0, kLengthBytes + length);
  return true;
}

void MessagePipe::wait_until(short event) const {
  pollfd watched{.fd = socket_.get(), .events = event, .revents = 0};
  ::poll(&watched, 1, -1);
}

std::optional<MessagePipe> connect_to_agent() {
  struct stat status = {};
  if (::fstat(kWorkerPipeDescriptor, &status) != 0 || !S_ISSOCK(status.st_mode)) {
    fmt::print(stderr, "This program is started by an agent. Try: fabricbench run\n");
    return std::nullopt;
  }
  // Two ways to die with the agent, since each misses a case. The kernel's signal kills even a
  // stopped process, but comes only when its own parent ends, which may be a wrapper. The thread
  // sees the pipe close whoever the parent is, but only while the process runs.
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::thread([watched = ::fcntl(kWorkerPipeDescriptor, F_DUPFD_CLOEXEC, 0)] {
    pollfd closed{.fd = watched, .events = POLLRDHUP, .revents = 0};
    while (::poll(&closed, 1, -1) <= 0) {
    }
    ::kill(::getpgrp() == ::getpid() ? 0 : ::getpid(), SIGKILL);
  }).detach();
  return MessagePipe(FileDescriptor(kWorkerPipeDescriptor));
}

}  // namespace fabricbench
