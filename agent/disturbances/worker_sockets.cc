#include "agent/disturbances/worker_sockets.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <set>
#include <span>
#include <string>

#include "common/files.h"
#include "common/text.h"

namespace fabricbench {
namespace {

using NetlinkBytes = std::span<const char>;

constexpr std::uint8_t kProtocolTcp = 6;
// A bit for each of the kernel's TCP states: established, and the two of a half-closed connection.
constexpr std::uint32_t kConnectedStates = (1U << 1U) | (1U << 5U) | (1U << 8U);
constexpr size_t kNetlinkReplyBytes = 32768;

// The workers are the agent's children, so their numbers are those of its own /proc.
void add_socket_inodes(const std::string& pid, std::set<std::uint64_t>& inodes) {
  const fs::path process = fs::path("/proc") / pid;
  for (const std::string& descriptor : list_directory(process / "fd")) {
    struct stat status = {};
    if (::stat((process / "fd" / descriptor).c_str(), &status) == 0 && S_ISSOCK(status.st_mode)) {
      inodes.insert(status.st_ino);
    }
  }
  // A wrapper, such as a profiler, has the worker as its child.
  const auto children = read_attribute(process / "task" / pid / "children");
  for (const std::string& child : words(children.value_or(""))) {
    add_socket_inodes(child, inodes);
  }
}

// An older kernel sends a shorter structure, whose missing fields are then zero.
template <typename Structure>
Structure structure_at(NetlinkBytes bytes) {
  Structure structure = {};
  std::memcpy(&structure, bytes.data(), std::min(bytes.size(), sizeof(structure)));
  return structure;
}

// Netlink pads each piece to four bytes.
NetlinkBytes after_piece(NetlinkBytes bytes, size_t piece_bytes) {
  return bytes.subspan(std::min(bytes.size(), (piece_bytes + 3) / 4 * 4));
}

void add_socket(NetlinkBytes message, const std::set<std::uint64_t>& inodes, SocketBytes& sockets) {
  const auto socket = structure_at<inet_diag_msg>(message);
  if (!inodes.contains(socket.idiag_inode) ||
      std::ranges::equal(socket.id.idiag_src, socket.id.idiag_dst)) {
    return;
  }
  for (NetlinkBytes rest = after_piece(message, sizeof(socket)); !rest.empty();) {
    const auto attribute = structure_at<nlattr>(rest);
    if (attribute.nla_len < sizeof(attribute) || attribute.nla_len > rest.size()) {
      return;
    }
    if (attribute.nla_type == INET_DIAG_INFO) {
      const auto info =
          structure_at<tcp_info>(rest.first(attribute.nla_len).subspan(sizeof(attribute)));
      // Kernels before 4.19 have only the second figure.
      sockets[socket.idiag_inode] =
          std::max(info.tcpi_bytes_sent, info.tcpi_bytes_acked) + info.tcpi_bytes_received;
    }
    rest = after_piece(rest, attribute.nla_len);
  }
}

void add_sockets_of_family(std::uint8_t family, const std::set<std::uint64_t>& inodes,
                           SocketBytes& sockets) {
  struct Request {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request = {};
  request.header.nlmsg_len = sizeof(request);
  request.header.nlmsg_type = SOCK_DIAG_BY_FAMILY;
  request.header.nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
  request.body.sdiag_family = family;
  request.body.sdiag_protocol = kProtocolTcp;
  request.body.idiag_ext = 1U << (INET_DIAG_INFO - 1U);
  request.body.idiag_states = kConnectedStates;
  const FileDescriptor kernel(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  if (!kernel || ::send(kernel.get(), &request, sizeof(request), 0) < 0) {
    return;
  }
  std::vector<char> reply(kNetlinkReplyBytes);
  // The kernel has the next part ready whenever one has been read.
  for (ssize_t count = 0;
       (count = ::recv(kernel.get(), reply.data(), reply.size(), MSG_DONTWAIT)) > 0;) {
    for (NetlinkBytes rest(reply.data(), static_cast<size_t>(count)); !rest.empty();) {
      const auto header = structure_at<nlmsghdr>(rest);
      if (header.nlmsg_type != SOCK_DIAG_BY_FAMILY || header.nlmsg_len <= sizeof(header) ||
          header.nlmsg_len > rest.size()) {
        return;
      }
      add_socket(rest.first(header.nlmsg_len).subspan(sizeof(header)), inodes, sockets);
      rest = after_piece(rest, header.nlmsg_len);
    }
  }
}

}  // namespace

SocketBytes read_socket_bytes(const std::vector<pid_t>& processes) {
  std::set<std::uint64_t> inodes;
  for (const pid_t pid : processes) {
    add_socket_inodes(std::to_string(pid), inodes);
  }
  SocketBytes sockets;
  if (!inodes.empty()) {
    add_sockets_of_family(AF_INET, inodes, sockets);
    add_sockets_of_family(AF_INET6, inodes, sockets);
  }
  return sockets;
}

}  // namespace fabricbench
