#include "controller/schedule/silent_peers.h"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <array>
#include <charconv>
#include <fstream>

#include "common/text.h"

namespace fabricbench {
namespace {

// The timeout starts at 0.2 s and doubles.
constexpr std::uint32_t kSilentRetransmissions = 5;

std::uint32_t from_hex(std::string_view digits) {
  std::uint32_t value = 0;
  std::from_chars(digits.begin(), digits.end(), value, 16);
  return value;
}

// The table prints an address as 32-bit words in the host's byte order.
std::string format_peer(const std::string& field) {
  const std::string_view digits = std::string_view(field).substr(0, field.find(':'));
  std::array<std::uint32_t, 4> address{};
  for (size_t word = 0; word < address.size() && 8 * word < digits.size(); ++word) {
    address.at(word) = from_hex(digits.substr(8 * word, 8));
  }
  std::array<char, INET6_ADDRSTRLEN> text{};
  ::inet_ntop(digits.size() == 8 ? AF_INET : AF_INET6, address.data(), text.data(), text.size());
  const std::string host = text.data();
  const bool mapped = host.starts_with("::ffff:") && host.find('.') != std::string::npos;
  return fmt::format("{}:{}", mapped ? host.substr(7) : host,
                     from_hex(field.substr(field.find(':') + 1)));
}

}  // namespace

std::optional<std::string> silent_peer_in(const std::string& line) {
  // Slot, local and remote address, state, queues, timer, retransmissions, user, probes.
  const auto fields = words(line);
  const bool is_silent =
      fields.size() > 8 && fields[3] == "01" &&
      std::max(from_hex(fields[6]), from_hex(fields[8])) >= kSilentRetransmissions;
  return is_silent ? std::optional(format_peer(fields[2])) : std::nullopt;
}

std::set<std::string> silent_peers(const fs::path& tables) {
  std::set<std::string> peers;
  for (const char* name : {"tcp", "tcp6"}) {
    std::ifstream table(tables / name);
    for (std::string line; std::getline(table, line);) {
      if (const auto peer = silent_peer_in(line)) {
        peers.insert(*peer);
      }
    }
  }
  return peers;
}

}  // namespace fabricbench
