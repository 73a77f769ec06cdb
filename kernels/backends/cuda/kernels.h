// Our own GPU kernels. Each function queues one on `stream` and returns the launch's status.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "kernels/harness/operations.h"
#include "kernels/harness/pattern.h"

namespace fabricbench {

// In device memory, zeroed before a comparison. The types are those that atomicAdd takes.
struct MismatchLog {
  unsigned long long count;
  unsigned long long offsets[kMaxLocations];  // NOLINT(*-avoid-c-arrays): device code indexes it.
};

cudaError_t launch_fill(cudaStream_t stream, void* data, std::size_t bytes, const Pattern& pattern);
cudaError_t launch_compare(cudaStream_t stream, void* data, std::size_t bytes,
                           const Pattern& pattern, Scan scan, MismatchLog* log);
cudaError_t launch_compare_bits(cudaStream_t stream, const void* actual, const void* expected,
                                std::size_t bytes, unsigned element_bytes, MismatchLog* log);
cudaError_t launch_compare_values(cudaStream_t stream, const Closeness& closeness,
                                  MismatchLog* log);
cudaError_t launch_stream(cudaStream_t stream, const StreamWork& work);
cudaError_t launch_chase(cudaStream_t stream, const std::uint64_t* chain, ChaseCursor* cursor,
                         std::uint64_t steps);
cudaError_t launch_reference_gemm(cudaStream_t stream, const GemmWork& work);
// Keeps the stream busy for this many clock cycles.
cudaError_t launch_delay(cudaStream_t stream, long long cycles);

}  // namespace fabricbench
