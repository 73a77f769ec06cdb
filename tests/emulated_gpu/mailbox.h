// Carries the emulated NCCL's messages between processes. Each has a named pipe in a folder that
// they share, and a long message is a file beside it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace fabricbench::emulated {

// Tells one message from all others that a process gets.
struct MessageId {
  std::uint64_t communicator = 0;
  std::uint32_t sender = 0;
  std::uint32_t number = 0;

  auto operator<=>(const MessageId&) const = default;
};

// A process has one mailbox, named by its rank in its first communicator.
void open_mailbox(const std::filesystem::path& folder, int process);
void post(int process, const MessageId& id, const std::string& bytes);
// Nothing if it has not come yet.
std::optional<std::string> take(const MessageId& id);
// Returns when a message comes, and after a few milliseconds in any case.
void await_mail();

}  // namespace fabricbench::emulated
