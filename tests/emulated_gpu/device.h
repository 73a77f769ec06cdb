// What the emulated runtime, cuBLASLt, NCCL and kernels share. Work waits on its stream until the
// host asks for its end, and is then done on the host. Its time comes from a model.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>

namespace fabricbench::emulated {

// The index in the node file, which is the reverse of CUDA's ordinal, as it may be on real nodes.
int current_gpu();

// ---- Streams and errors ----

// Tried again and again, until it returns true to say that the work is done.
using Step = std::function<bool()>;

// What a GPU's "fault" can strike during.
enum class Activity : std::uint8_t { bookkeeping, kernel, gemm, copy, collective };

struct Work {
  Activity activity = Activity::bookkeeping;
  double time_us = 0;
  // Empty for work that only takes time.
  Step step;
  // Whether the work's communicator has been aborted, which is the only thing that ends a hang.
  Step is_aborted;
  // Called when a "network" fault strikes.
  std::function<void()> lose_connection;
};

// Also leaves a failure for cudaGetLastError.
cudaError_t enqueue(cudaStream_t stream, Work work);
// Of the GEMMs that have been queued since the stream was last idle.
double queued_gemm_us(cudaStream_t stream);

// Both keep every stream moving while they wait, and cannot be interrupted.
void wait_until(const Step& condition);
void finish_all_streams();

// The error that has ruined the current GPU's context, which every later call returns.
cudaError_t sticky_error();
// Keeps a failure for cudaGetLastError, and returns `status`.
cudaError_t remember(cudaError_t status);

// ---- Memory ----

// Device memory is readable only while one of these exists, so host code that touches it crashes.
class DeviceAccess {
 public:
  DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
  ~DeviceAccess();
};

// The GPU that owns the memory, or -1 for the host's.
int gpu_holding(const void* pointer);

// On a "full_size" node, an operation is only timed if it would cost the host over a million steps,
// or if it touches memory whose contents were never computed. If so, this returns true, and
// `output` counts as such memory until it is freed. A comparison finds nothing wrong there.
bool is_only_timed(double host_steps, const void* output,
                   std::initializer_list<const void*> inputs = {});
// For an operation that all ranks must skip or carry out alike, whatever their memory holds.
bool is_too_large_for_host(double host_steps);
void leave_uncomputed(const void* output);

}  // namespace fabricbench::emulated
