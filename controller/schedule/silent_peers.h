#pragma once

#include <set>
#include <string>

#include "common/files.h"

namespace fabricbench {

// The far ends of this host's TCP connections that have acknowledged nothing for about six seconds,
// each as "ADDRESS:PORT". A frozen process's kernel still acknowledges, and a dead one's resets the
// connection, so these are hosts or links that are down. It only reads the kernel's tables.
std::set<std::string> silent_peers(const fs::path& tables = "/proc/self/net");
// The same for one line of such a table.
std::optional<std::string> silent_peer_in(const std::string& line);

}  // namespace fabricbench
