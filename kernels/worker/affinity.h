// The host's cores and caches, within what this process may use.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "common/names.h"

namespace fabricbench {

// The cores and NUMA nodes; not the model.
pb::Cpu describe_cores();
// The last-level caches over the cores that this process may use, added up.
std::uint64_t host_cache_bytes();

// Confines the process, and the memory it touches from now on, to a NUMA node. False if it may use
// none of that node's cores, or the system refuses.
bool bind_to_numa_node(unsigned index);

// One hardware thread of each core that this process may use.
std::vector<unsigned> usable_cores();
void pin_this_thread(unsigned hardware_thread);

}  // namespace fabricbench
