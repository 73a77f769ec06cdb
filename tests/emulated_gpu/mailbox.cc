#include "tests/emulated_gpu/mailbox.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <map>

#include "common/error.h"
#include "common/files.h"

namespace fabricbench::emulated {
namespace {

constexpr int kMailPatienceMs = 20;

// Short enough that a pipe takes it whole or not at all.
struct Envelope {
  MessageId id;
  size_t size = 0;
  // The message, if it fits.
  std::array<char, 104> bytes{};
};

struct Mailbox {
  fs::path folder;
  int process = -1;
  std::map<int, FileDescriptor> pipes;
  std::map<MessageId, std::string> arrived;
};

Mailbox& mailbox() {
  static Mailbox state;
  return state;
}

// Opened for both reading and writing, a pipe takes messages before its reader has started.
int pipe_of(int process) {
  FileDescriptor& pipe = mailbox().pipes[process];
  if (!pipe) {
    const fs::path path = mailbox().folder / std::to_string(process);
    ::mkfifo(path.c_str(), 0600);
    pipe = FileDescriptor(::open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
    if (!pipe) {
      fail(ErrorKind::failed, "the emulated NCCL cannot open {}", path.string());
    }
  }
  return pipe.get();
}

fs::path long_message_path(int process, const MessageId& id) {
  return mailbox().folder /
         fmt::format("{}-{}-{}-{}", process, id.communicator, id.sender, id.number);
}

void empty_own_pipe() {
  for (Envelope envelope; ::read(pipe_of(mailbox().process), &envelope, sizeof(envelope)) > 0;) {
    std::string& bytes = mailbox().arrived[envelope.id];
    if (envelope.size <= envelope.bytes.size()) {
      bytes.assign(envelope.bytes.data(), envelope.size);
    } else {
      const fs::path path = long_message_path(mailbox().process, envelope.id);
      bytes = read_file(path, SIZE_MAX);
      fs::remove(path);
    }
  }
}

}  // namespace

void open_mailbox(const fs::path& folder, int process) {
  mailbox().folder = folder;
  mailbox().process = process;
  pipe_of(process);
}

void post(int process, const MessageId& id, const std::string& bytes) {
  Envelope envelope{.id = id, .size = bytes.size()};
  if (bytes.size() <= envelope.bytes.size()) {
    bytes.copy(envelope.bytes.data(), bytes.size());
  } else {
    std::ofstream(long_message_path(process, id)) << bytes;
  }
  // The receiver may itself be waiting for room in this process's pipe.
  while (::write(pipe_of(process), &envelope, sizeof(envelope)) < 0) {
    empty_own_pipe();
    pollfd room{.fd = pipe_of(process), .events = POLLOUT, .revents = 0};
    ::poll(&room, 1, kMailPatienceMs);
  }
}

std::optional<std::string> take(const MessageId& id) {
  if (!mailbox().arrived.contains(id)) {
    empty_own_pipe();
  }
  auto entry = mailbox().arrived.extract(id);
  return entry ? std::optional(std::move(entry.mapped())) : std::nullopt;
}

void await_mail() {
  // Another stream's step may have taken the awaited message out of the pipe.
  static size_t held_last_time = 0;
  const size_t held = mailbox().arrived.size();
  if (std::exchange(held_last_time, held) != held) {
    return;
  }
  const bool is_open = mailbox().process >= 0;
  pollfd mail{.fd = is_open ? pipe_of(mailbox().process) : -1, .events = POLLIN, .revents = 0};
  if (::poll(&mail, 1, kMailPatienceMs) > 0) {
    empty_own_pipe();
  }
}

}  // namespace fabricbench::emulated
