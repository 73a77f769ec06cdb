// Compiles the real kernels for the host. A block's threads are fibers that take turns from one
// barrier to the next.
#include <cuda_runtime.h>
#include <ucontext.h>

#include <array>
#include <functional>
#include <utility>
#include <vector>

#include "tests/emulated_gpu/device.h"

// NOLINTBEGIN(*-reserved-identifier,cert-dcl*,*-identifier-naming,*-non-const-global-variables):
// CUDA's names.
namespace {

uint3 threadIdx;
uint3 blockIdx;
uint3 gridDim;

struct Fiber {
  ucontext_t context{};
  std::vector<char> stack = std::vector<char>(1 << 16);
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
void resume(unsigned thread, bool first_time) {
  Fiber& fiber = fibers[threadIdx.x = thread];
  if (first_time) {
    fiber.done = false;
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
  }
  swapcontext(&block_scheduler, &fiber.context);
}

void run_grid(unsigned blocks, unsigned threads, const std::function<void()>& body) {
  const fabricbench::emulated::DeviceAccess access;
  fabricbench::emulated::spend_us(fabricbench::emulated::kCallUs);
  kernel_body = &body;
  gridDim.x = blocks;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    resume(0, true);
    // If the first thread met no barrier, the rest need no fibers.
    const bool has_barriers = !fibers[0].done;
    for (threadIdx.x = 1; threadIdx.x < threads; ++threadIdx.x) {
      has_barriers ? resume(threadIdx.x, true) : body();
    }
    while (!fibers[0].done) {
      for (unsigned thread = 0; thread < threads; ++thread) {
        resume(thread, false);
      }
    }
  }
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
// NOLINTEND(*-reserved-identifier,cert-dcl*,*-identifier-naming,*-non-const-global-variables)
#define FB_LAUNCH(kernel, blocks, threads, stream, ...) \
  (static_cast<void>(stream), run_grid(blocks, threads, [&] { (kernel)(__VA_ARGS__); }))

#include "kernels/cuda/kernels.cu"
