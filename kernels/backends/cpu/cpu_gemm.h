#pragma once

#include <memory>

#include "kernels/harness/device.h"

namespace fabricbench {

// fp64 and fp32; throws unsupported for the rest.
std::unique_ptr<PreparedMatmul> prepare_openblas_matmul(const Matmul& work);
void run_cpu_reference_gemm(const GemmWork& work);

}  // namespace fabricbench
