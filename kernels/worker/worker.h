#pragma once

#include "kernels/worker/backend.h"

namespace fabricbench {

// The whole of a worker program: answers one probe, or runs one rank of one task. Returns the exit
// status.
int run_worker(Backend& backend);

}  // namespace fabricbench
