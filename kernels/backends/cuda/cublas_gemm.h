#pragma once

#include <memory>

#include "kernels/backends/cuda/cuda_device.h"

namespace fabricbench {

// Offers cuBLASLt's best guesses for the product, best first. Throws unsupported if it has none.
std::unique_ptr<PreparedMatmul> prepare_cublas_matmul(CudaDevice& device, const Matmul& work,
                                                      std::weak_ptr<CublasContext>& shared);

}  // namespace fabricbench
