#pragma once

#include <memory>

#include "kernels/worker/backend.h"

namespace fabricbench {

// cuBLASLt, NCCL and our own kernels.
std::unique_ptr<Backend> make_cuda_backend();

}  // namespace fabricbench
