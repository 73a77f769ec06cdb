#pragma once

#include <google/protobuf/message_lite.h>

#include <optional>
#include <string>

#include "common/files.h"
#include "common/process/subprocess.h"

namespace fabricbench {

// Where a worker finds its end of the pipe. Libraries print to stdout, so that cannot serve.
inline constexpr int kWorkerPipeDescriptor = kChannelDescriptor;

struct SocketPair {
  FileDescriptor ours;
  FileDescriptor theirs;
};

// For a MessagePipe to a child process. Throws failed.
SocketPair make_socket_pair();

// Length-prefixed Protobuf messages over a stream socket. Reading and writing may each have a
// thread of their own.
class MessagePipe {
 public:
  explicit MessagePipe(FileDescriptor socket) : socket_(std::move(socket)) {}

  int descriptor() const { return socket_.get(); }

  // Blocking use. Each returns false once the other end has closed.
  bool send(const google::protobuf::MessageLite& message);
  bool receive(google::protobuf::MessageLite& message);

  // Use with poll(), where a frozen peer must not stop us. None of these blocks.
  void queue(const google::protobuf::MessageLite& message);
  bool has_unsent() const { return !unsent_.empty(); }
  // Each returns false once the other end has closed.
  bool write_some();
  bool read_some();
  // Takes one whole message from what was read. Throws if the stream is corrupt.
  bool take(google::protobuf::MessageLite& message);

 private:
  void wait_until(short event) const;

  FileDescriptor socket_;
  std::string unsent_;
  std::string unread_;
};

// A child process's end of the pipe. From this call on, the process is killed when
// the agent's end closes, whatever it is doing. Prints why and returns nothing if there is no pipe.
std::optional<MessagePipe> connect_to_agent();

}  // namespace fabricbench
