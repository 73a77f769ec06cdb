#pragma once

#include <memory>

#include "kernels/cuda/cuda_device.h"

namespace fabricbench {

// Offers cuBLASLt's best guesses for the product, best first. Throws unsupported if it has none.
std::unique_ptr<Gemm> plan_cublas_gemm(CudaDevice& device, const GemmWork& work);

}  // namespace fabricbench
