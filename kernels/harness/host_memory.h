// Patterns in host memory, on the calling thread.
#pragma once

#include "kernels/harness/device.h"

namespace fabricbench {

// Untouched, page-aligned memory, in huge pages where the kernel grants them.
Buffer allocate_host(size_t bytes);
// What the host can still give, within this process's cgroup limit.
std::uint64_t free_host_bytes();

// Each acts on the elements from `begin` to `end` of `bytes`, by default all of them.
void host_fill(Bytes bytes, const Pattern& pattern, size_t begin = 0, size_t end = SIZE_MAX);
Mismatches host_compare(Bytes bytes, const Pattern& pattern, Scan scan = Scan::read_only,
                        size_t begin = 0, size_t end = SIZE_MAX);

}  // namespace fabricbench
