// Compiles the real kernels for the host. A block's threads are fibers that take turns from one
// barrier to the next. Each launch function is wrapped in one that adds the time of its work, and
// leaves the work out if it is too large for the host.
#include <cuda_runtime.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <functional>
#include <utility>
#include <vector>

#include "kernels/backends/cuda/kernels.h"
#include "tests/emulated_gpu/device.h"
#include "tests/emulated_gpu/gpu_model.h"

// NOLINTBEGIN(*-reserved-identifier,cert-dcl*,*-identifier-naming,*-non-const-global-variables):
// CUDA's names.
namespace {

uint3 threadIdx;
uint3 blockIdx;
uint3 gridDim;

struct Fiber {
  ucontext_t context{};
  std::vector<char> stack;
  bool done = false;
};

ucontext_t block_scheduler;
std::vector<Fiber> fibers(1024);
const std::function<void()>* kernel_body = nullptr;

void __syncthreads() { swapcontext(&fibers[threadIdx.x].context, &block_scheduler); }

// Every thread of the block makes the same shuffles, so block barriers can stand in for the warp's.
unsigned long long __shfl_down_sync(unsigned /*mask*/, unsigned long long value,
                                    unsigned distance) {
  static std::array<unsigned long long, 1024> lanes;
  lanes[threadIdx.x] = value;
  __syncthreads();
  const unsigned long long result =
      (threadIdx.x % 32) + distance < 32 ? lanes[threadIdx.x + distance] : value;
  __syncthreads();
  return result;
}

unsigned long long atomicAdd(unsigned long long* total, unsigned long long value) {
  return std::exchange(*total, *total + value);
}

long long clock64() {
  static long long cycles = 0;
  return cycles += 1'000'000;
}

// Runs the thread until its next barrier or its end.
void resume(unsigned thread) {
  threadIdx.x = thread;
  swapcontext(&block_scheduler, &fibers[thread].context);
}

// As resume(), from the start of the kernel.
void start_fiber(unsigned thread) {
  Fiber& fiber = fibers[thread];
  fiber.done = false;
  fiber.stack.resize(1 << 16);
  static_cast<void>(getcontext(&fiber.context));
  fiber.context.uc_stack = {
      .ss_sp = fiber.stack.data(), .ss_flags = 0, .ss_size = fiber.stack.size()};
  fiber.context.uc_link = &block_scheduler;
  makecontext(
      &fiber.context,
      [] {
        (*kernel_body)();
        fibers[threadIdx.x].done = true;
      },
      0);
  resume(thread);
}

void run_grid(unsigned blocks, unsigned threads, const std::function<void()>& body) {
  const fabricbench::emulated::DeviceAccess access;
  kernel_body = &body;
  gridDim.x = blocks;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    start_fiber(0);
    // If the first thread met no barrier, the rest need no fibers.
    const bool has_barriers = !fibers[0].done;
    for (threadIdx.x = 1; threadIdx.x < threads; ++threadIdx.x) {
      if (has_barriers) {
        start_fiber(threadIdx.x);
      } else {
        body();
      }
    }
    while (!fibers[0].done) {
      for (unsigned thread = 0; thread < threads; ++thread) {
        resume(thread);
      }
    }
  }
}

void launch_grid(cudaStream_t stream, unsigned blocks, unsigned threads,
                 const std::function<void()>& body) {
  namespace emulated = fabricbench::emulated;
  emulated::enqueue(
      stream,
      {.activity = emulated::Activity::kernel, .time_us = emulated::launch_us(), .step = [=] {
         run_grid(blocks, threads, body);
         return true;
       }});
}

}  // namespace

#undef __global__
#undef __device__
#undef __shared__
#undef __launch_bounds__
#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(threads)
#define launch_fill compute_fill
#define launch_compare compute_compare
#define launch_compare_bits compute_compare_bits
#define launch_compare_values compute_compare_values
#define launch_stream compute_stream
#define launch_chase compute_chase
#define launch_reference_gemm compute_reference_gemm
// NOLINTEND(*-reserved-identifier,cert-dcl*,*-identifier-naming,*-non-const-global-variables)
#define FB_LAUNCH(kernel, blocks, threads, stream, ...) \
  launch_grid(stream, blocks, threads, [=] { (kernel)(__VA_ARGS__); })

#include "kernels/backends/cuda/kernels.cu"

#undef launch_fill
#undef launch_compare
#undef launch_compare_bits
#undef launch_compare_values
#undef launch_stream
#undef launch_chase
#undef launch_reference_gemm

namespace fabricbench {
namespace {

struct KernelCost {
  double time_us = 0;
  double host_steps = 0;
};

KernelCost traffic(StreamKind kind, std::size_t bytes) {
  const auto moved = static_cast<double>(bytes);
  return {.time_us = emulated::memory_traffic_us(kind, moved), .host_steps = moved};
}

cudaError_t time_and_compute(cudaStream_t stream, const KernelCost& cost, const void* output,
                             std::initializer_list<const void*> inputs,
                             const std::function<cudaError_t()>& compute) {
  emulated::enqueue(stream, {.time_us = cost.time_us});
  if (!emulated::is_only_timed(cost.host_steps, output, inputs)) {
    return compute();
  }
  emulated::enqueue(stream,
                    {.activity = emulated::Activity::kernel, .time_us = emulated::launch_us()});
  return cudaGetLastError();
}

// The host checks a read by its sum, so one that is only timed still adds what it should have read.
void add_expected_sum(cudaStream_t stream, const StreamWork& work) {
  emulated::enqueue(stream, {.step = [work] {
                      const emulated::DeviceAccess access;
                      *static_cast<std::uint64_t*>(work.output) +=
                          work.passes * sequence_sum(work.seed, work.bytes / 8);
                      return true;
                    }});
}

}  // namespace

cudaError_t launch_fill(cudaStream_t stream, void* data, std::size_t bytes,
                        const Pattern& pattern) {
  return time_and_compute(stream, traffic(StreamKind::write, bytes), data, {},
                          [&] { return compute_fill(stream, data, bytes, pattern); });
}

cudaError_t launch_compare(cudaStream_t stream, void* data, std::size_t bytes,
                           const Pattern& pattern, Scan scan, MismatchLog* log) {
  return time_and_compute(stream, traffic(StreamKind::read, bytes), data, {},
                          [&] { return compute_compare(stream, data, bytes, pattern, scan, log); });
}

cudaError_t launch_compare_bits(cudaStream_t stream, const void* actual, const void* expected,
                                std::size_t bytes, unsigned element_bytes, MismatchLog* log) {
  return time_and_compute(
      stream, traffic(StreamKind::read, 2 * bytes), nullptr, {actual, expected},
      [&] { return compute_compare_bits(stream, actual, expected, bytes, element_bytes, log); });
}

cudaError_t launch_compare_values(cudaStream_t stream, const Closeness& closeness,
                                  MismatchLog* log) {
  const std::size_t bytes = closeness.elements * (element_bytes(closeness.actual_dtype) +
                                                  element_bytes(closeness.expected_dtype));
  return time_and_compute(stream, traffic(StreamKind::read, bytes), nullptr,
                          {closeness.actual, closeness.expected},
                          [&] { return compute_compare_values(stream, closeness, log); });
}

cudaError_t launch_stream(cudaStream_t stream, const StreamWork& work) {
  const bool reading = work.kind == StreamKind::read;
  const std::size_t arrays =
      (reading ? 0 : 1) + (work.first != nullptr ? 1 : 0) + (work.second != nullptr ? 1 : 0);
  const KernelCost cost = traffic(work.kind, work.bytes * arrays * work.passes);
  // A third pass would only repeat the second, and a small array has thousands.
  StreamWork computed = work;
  computed.passes = std::min(work.passes, 2U);
  if (reading) {
    StreamWork assumed = work;
    if (!emulated::is_only_timed(cost.host_steps, nullptr, {work.first})) {
      assumed.passes -= computed.passes;
    }
    add_expected_sum(stream, assumed);
  }
  return time_and_compute(stream, cost, reading ? nullptr : work.output, {work.first, work.second},
                          [&] { return compute_stream(stream, computed); });
}

// A chain of any length is cheap to follow.
cudaError_t launch_chase(cudaStream_t stream, const std::uint64_t* chain, ChaseCursor* cursor,
                         std::uint64_t steps) {
  const double time_us =
      emulated::chase_us(emulated::gpu_holding(chain), static_cast<double>(steps));
  return time_and_compute(stream, {.time_us = time_us}, nullptr, {},
                          [&] { return compute_chase(stream, chain, cursor, steps); });
}

cudaError_t launch_reference_gemm(cudaStream_t stream, const GemmWork& work) {
  const auto products = static_cast<double>(work.m * work.n * work.k);
  return time_and_compute(
      stream, {.time_us = emulated::reference_gemm_us(2 * products), .host_steps = products},
      work.c, {work.a, work.b}, [&] { return compute_reference_gemm(stream, work); });
}

}  // namespace fabricbench
