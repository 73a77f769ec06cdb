#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <type_traits>

#include "kernels/backends/cuda/kernels.h"
#include "kernels/harness/device.h"

namespace fabricbench {

// Throws, as a hardware fault where only hardware gives this status.
void check_cuda(cudaError_t status, const char* action);

template <auto kDestroy>
struct Destroyer {
  void operator()(auto* handle) const { kDestroy(handle); }
};

// A move-only owner of a library's opaque handle.
template <typename Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<kDestroy>>;

struct CublasContext;

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(int ordinal);

  // Makes this the thread's current device, and returns the stream that all its work goes to.
  cudaStream_t activate();
  // A second stream, whose next work comes after all that the first has so far.
  cudaStream_t fork_side_stream();
  // The first stream's next work comes after all of the second's.
  void join_side_stream();
  // Called over and over while waiting for the stream. It may throw to end the wait.
  void set_watchdog(std::function<void()> watchdog) { watchdog_ = std::move(watchdog); }
  // Work that will never finish is on the stream. Freeing memory would wait for it, so none is
  // freed.
  void abandon() { abandoned_ = true; }
  // Throws if earlier work has failed. A library that meets such a failure reports only that it
  // could not launch, which would hide a fault of the hardware.
  void check_earlier_work();

  std::uint64_t free_bytes() override;
  std::uint64_t last_level_cache_bytes() override;
  Buffer allocate(size_t bytes, Memory memory) override;
  void fill(Bytes bytes, const Pattern& pattern) override;
  Mismatches compare(Bytes bytes, const Pattern& pattern, Scan scan) override;
  Mismatches compare_bits(Bytes actual, Bytes expected, unsigned element_bytes) override;
  Mismatches compare_values(const Closeness& closeness) override;
  void copy(Bytes to, Bytes from) override;
  void copy_both(Bytes to, Bytes from, Bytes other_to, Bytes other_from) override;
  void stream(const StreamWork& work) override;
  void chase(Bytes chain, Bytes cursor, std::uint64_t steps) override;
  std::unique_ptr<PreparedMatmul> prepare_matmul(const Matmul& matmul) override;
  void reference_gemm(const GemmWork& work) override;
  PeerLink connect(Device& peer) override;
  std::optional<int> export_dmabuf(Bytes bytes) override;
  void synchronize() override;
  double time_us(const std::function<void()>& queue_work) override;

 private:
  using Stream = Owned<cudaStream_t, cudaStreamDestroy>;
  using Event = Owned<cudaEvent_t, cudaEventDestroy>;

  // Throws if the stream's work has failed.
  bool is_working();
  Mismatches collect_mismatches(const std::function<cudaError_t(MismatchLog*)>& launch);
  void hand_over(cudaStream_t done, cudaStream_t waiting);

  int ordinal_;
  bool abandoned_ = false;
  std::function<void()> watchdog_;
  Stream stream_;

  Stream side_stream_;
  Event start_;
  Event stop_;
  Event handover_;
  Buffer mismatch_log_;
  // Shared by its plans, and gone with the last of them.
  std::weak_ptr<CublasContext> cublas_;
};

}  // namespace fabricbench
