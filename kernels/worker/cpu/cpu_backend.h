#pragma once

#include <memory>

#include "kernels/worker/backend.h"

namespace fabricbench {

// OpenBLAS, OpenMP and OpenMPI.
std::unique_ptr<Backend> make_cpu_backend();

}  // namespace fabricbench
