#pragma once

#include "kernels/harness/operations.h"

namespace fabricbench {

// Runs on all OpenMP threads. With `bypass_cache`, stores do not first read the line that they
// overwrite, which would be traffic that the result does not count.
void run_cpu_stream(const StreamWork& work, bool bypass_cache);

}  // namespace fabricbench
