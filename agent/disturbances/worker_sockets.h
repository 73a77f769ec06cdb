// How many bytes a task's workers have moved over TCP, from the kernel's socket diagnostics.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <vector>

namespace fabricbench {

// By each socket's inode, the payload that it has sent and received, retransmissions included.
using SocketBytes = std::map<std::uint64_t, std::uint64_t>;

// For the open connections to other hosts of these processes and their descendants. Empty where the
// kernel does not say.
SocketBytes read_socket_bytes(const std::vector<pid_t>& processes);

}  // namespace fabricbench
