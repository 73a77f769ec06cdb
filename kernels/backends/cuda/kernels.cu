#include <cuda_runtime.h>

#include "kernels/backends/cuda/kernels.h"

// The tests compile this file for the host, with a launch of their own.
#ifndef FB_LAUNCH
#define FB_LAUNCH(kernel, blocks, threads, stream, ...) \
  kernel<<<blocks, threads, 0, stream>>>(__VA_ARGS__)
#endif

// NOLINTBEGIN(modernize-avoid-c-arrays): device code has no std::array.
namespace fabricbench {
namespace {

constexpr unsigned kThreads = 256;
constexpr unsigned kWarpThreads = 32;
// Independent accesses by each thread, all in flight together.
constexpr unsigned kUnroll = 4;
constexpr unsigned kTileItems = kThreads * kUnroll;

template <typename... Params, typename... Args>
cudaError_t launch(void (*kernel)(Params...), std::uint64_t blocks, unsigned threads,
                   cudaStream_t stream, Args... args) {
  if (blocks == 0) {
    return cudaSuccess;
  }
  if (blocks > 0x7fffffff) {
    return cudaErrorInvalidConfiguration;
  }
  FB_LAUNCH(kernel, static_cast<unsigned>(blocks), threads, stream, args...);
  return cudaGetLastError();
}

std::uint64_t tiles_for(std::uint64_t items) { return (items + kTileItems - 1) / kTileItems; }

// The thread's `step`-th item in `tile`. Neighbouring threads get neighbouring items.
__device__ std::uint64_t item_index(std::uint64_t tile, unsigned step) {
  return (tile * kTileItems) + (step * kThreads) + threadIdx.x;
}

// ---- Patterns ----

__device__ void log_mismatch(MismatchLog* log, std::uint64_t offset) {
  const unsigned long long slot = atomicAdd(&log->count, 1ULL);
  if (slot < kMaxLocations) {
    log->offsets[slot] = offset;
  }
}

template <typename Word>
__global__ void fill_kernel(Word* data, std::uint64_t count, Pattern pattern) {
  for (unsigned step = 0; step < kUnroll; ++step) {
    const std::uint64_t i = item_index(blockIdx.x, step);
    if (i < count) {
      data[i] = static_cast<Word>(pattern_bits(pattern, i));
    }
  }
}

template <typename Word>
__global__ void compare_kernel(Word* data, std::uint64_t count, Pattern pattern, Scan scan,
                               MismatchLog* log) {
  // Blocks start in order of their index, so this sets the direction of the march.
  const unsigned tile = scan == Scan::invert_descending ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  for (unsigned step = 0; step < kUnroll; ++step) {
    const std::uint64_t i = item_index(tile, step);
    if (i < count) {
      const auto expected = static_cast<Word>(pattern_bits(pattern, i));
      if (data[i] != expected) {
        log_mismatch(log, i * sizeof(Word));
      }
      if (scan != Scan::read_only) {
        data[i] = static_cast<Word>(~expected);
      }
    }
  }
}

template <typename Word>
__global__ void compare_bits_kernel(const Word* actual, const Word* expected, std::uint64_t count,
                                    MismatchLog* log) {
  for (unsigned step = 0; step < kUnroll; ++step) {
    const std::uint64_t i = item_index(blockIdx.x, step);
    if (i < count && actual[i] != expected[i]) {
      log_mismatch(log, i * sizeof(Word));
    }
  }
}

__global__ void compare_values_kernel(Closeness closeness, MismatchLog* log) {
  for (unsigned step = 0; step < kUnroll; ++step) {
    const std::uint64_t i = item_index(blockIdx.x, step);
    if (i < closeness.elements && !closeness.holds_at(i)) {
      log_mismatch(log, i * element_bytes(closeness.actual_dtype));
    }
  }
}

// ---- Bandwidth: 16-byte accesses, one block for each tile of each pass ----

static_assert(kTileItems * sizeof(ulonglong2) == kStreamGrainBytes);

__global__ void __launch_bounds__(kThreads)
    read_kernel(const ulonglong2* __restrict__ input, unsigned tiles, unsigned long long* sums) {
  __shared__ unsigned long long warp_sums[kThreads / kWarpThreads];
  ulonglong2 loaded[kUnroll];
  for (unsigned step = 0; step < kUnroll; ++step) {
    loaded[step] = input[item_index(blockIdx.x % tiles, step)];
  }
  unsigned long long sum = 0;
  for (const ulonglong2& pair : loaded) {
    sum += pair.x + pair.y;
  }
  for (unsigned distance = kWarpThreads / 2; distance > 0; distance /= 2) {
    sum += __shfl_down_sync(0xffffffffU, sum, distance);
  }
  if (threadIdx.x % kWarpThreads == 0) {
    warp_sums[threadIdx.x / kWarpThreads] = sum;
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    for (unsigned warp = 1; warp < kThreads / kWarpThreads; ++warp) {
      sum += warp_sums[warp];
    }
    // An odd stride keeps blocks that run together on different cache lines.
    atomicAdd(&sums[(blockIdx.x * 17) % kChecksumWords], sum);
  }
}

__global__ void __launch_bounds__(kThreads)
    write_kernel(ulonglong2* __restrict__ output, unsigned tiles, std::uint64_t seed) {
  for (unsigned step = 0; step < kUnroll; ++step) {
    const std::uint64_t i = item_index(blockIdx.x % tiles, step);
    const std::uint64_t word = sequence_word(seed, 2 * i);
    output[i] = make_ulonglong2(word, word + kGoldenRatio);
  }
}

__global__ void __launch_bounds__(kThreads)
    copy_kernel(ulonglong2* __restrict__ output, const ulonglong2* __restrict__ input,
                unsigned tiles) {
  ulonglong2 loaded[kUnroll];
  for (unsigned step = 0; step < kUnroll; ++step) {
    loaded[step] = input[item_index(blockIdx.x % tiles, step)];
  }
  for (unsigned step = 0; step < kUnroll; ++step) {
    output[item_index(blockIdx.x % tiles, step)] = loaded[step];
  }
}

__global__ void __launch_bounds__(kThreads)
    triad_kernel(float4* __restrict__ output, const float4* __restrict__ first,
                 const float4* __restrict__ second, unsigned tiles) {
  float4 a[kUnroll];
  float4 b[kUnroll];
  for (unsigned step = 0; step < kUnroll; ++step) {
    a[step] = first[item_index(blockIdx.x % tiles, step)];
    b[step] = second[item_index(blockIdx.x % tiles, step)];
  }
  for (unsigned step = 0; step < kUnroll; ++step) {
    output[item_index(blockIdx.x % tiles, step)] =
        make_float4(a[step].x + (kTriadFactor * b[step].x), a[step].y + (kTriadFactor * b[step].y),
                    a[step].z + (kTriadFactor * b[step].z), a[step].w + (kTriadFactor * b[step].w));
  }
}

// ---- Latency ----

__global__ void chase_kernel(const std::uint64_t* chain, ChaseCursor* cursor, std::uint64_t steps) {
  std::uint64_t position = cursor->position;
  for (std::uint64_t step = 0; step < steps; ++step) {
    position = chain[position];
  }
  cursor->position = position;
  cursor->steps += steps;
}

__global__ void delay_kernel(long long cycles) {
  const long long start = clock64();
  while (clock64() - start < cycles) {
  }
}

// ---- The reference product: no tensor cores, and nothing in common with cuBLASLt ----

constexpr unsigned kGemmTile = 64;
constexpr unsigned kGemmDepth = 16;
// A block is kGemmSide x kGemmSide threads, each with kGemmSpan x kGemmSpan outputs.
constexpr unsigned kGemmSide = 16;
constexpr unsigned kGemmSpan = kGemmTile / kGemmSide;
static_assert(kGemmSide * kGemmSide == kThreads && kGemmDepth == kGemmSide);

template <typename Sum>
__global__ void __launch_bounds__(kThreads)
    reference_gemm_kernel(GemmWork work, unsigned row_tiles) {
  // The extra column spreads a warp's stores over the banks.
  __shared__ Sum a_tile[kGemmDepth][kGemmTile + 1];
  __shared__ Sum b_tile[kGemmDepth][kGemmTile + 1];
  const std::int64_t first_row = std::int64_t{blockIdx.x % row_tiles} * kGemmTile;
  const std::int64_t first_column = std::int64_t{blockIdx.x / row_tiles} * kGemmTile;
  const unsigned x = threadIdx.x % kGemmSide;
  const unsigned y = threadIdx.x / kGemmSide;

  Sum sums[kGemmSpan][kGemmSpan] = {};
  for (std::int64_t depth = 0; depth < work.k; depth += kGemmDepth) {
    const std::int64_t l = depth + x;
    for (unsigned line = y; line < kGemmTile; line += kGemmSide) {
      const std::int64_t row = first_row + line;
      const std::int64_t column = first_column + line;
      a_tile[x][line] =
          l < work.k && row < work.m ? decode<Sum>(work.dtype, work.a, (row * work.k) + l) : Sum{0};
      b_tile[x][line] = l < work.k && column < work.n
                            ? decode<Sum>(work.dtype, work.b, (column * work.k) + l)
                            : Sum{0};
    }
    __syncthreads();
    for (unsigned d = 0; d < kGemmDepth; ++d) {
      for (unsigned i = 0; i < kGemmSpan; ++i) {
        for (unsigned j = 0; j < kGemmSpan; ++j) {
          sums[i][j] += a_tile[d][x + (i * kGemmSide)] * b_tile[d][y + (j * kGemmSide)];
        }
      }
    }
    __syncthreads();
  }
  for (unsigned i = 0; i < kGemmSpan; ++i) {
    for (unsigned j = 0; j < kGemmSpan; ++j) {
      const std::int64_t row = first_row + x + (i * kGemmSide);
      const std::int64_t column = first_column + y + (j * kGemmSide);
      if (row < work.m && column < work.n) {
        static_cast<Sum*>(work.c)[row + (column * work.m)] = sums[i][j];
      }
    }
  }
}

}  // namespace

cudaError_t launch_fill(cudaStream_t stream, void* data, std::size_t bytes,
                        const Pattern& pattern) {
  return with_word_type(element_bytes(pattern.dtype), [&](auto zero) {
    using Word = decltype(zero);
    const std::uint64_t count = bytes / sizeof(Word);
    return launch(fill_kernel<Word>, tiles_for(count), kThreads, stream, static_cast<Word*>(data),
                  count, pattern);
  });
}

cudaError_t launch_compare(cudaStream_t stream, void* data, std::size_t bytes,
                           const Pattern& pattern, Scan scan, MismatchLog* log) {
  return with_word_type(element_bytes(pattern.dtype), [&](auto zero) {
    using Word = decltype(zero);
    const std::uint64_t count = bytes / sizeof(Word);
    return launch(compare_kernel<Word>, tiles_for(count), kThreads, stream,
                  static_cast<Word*>(data), count, pattern, scan, log);
  });
}

cudaError_t launch_compare_bits(cudaStream_t stream, const void* actual, const void* expected,
                                std::size_t bytes, unsigned element_bytes, MismatchLog* log) {
  return with_word_type(element_bytes, [&](auto zero) {
    using Word = decltype(zero);
    const std::uint64_t count = bytes / sizeof(Word);
    return launch(compare_bits_kernel<Word>, tiles_for(count), kThreads, stream,
                  static_cast<const Word*>(actual), static_cast<const Word*>(expected), count, log);
  });
}

cudaError_t launch_compare_values(cudaStream_t stream, const Closeness& closeness,
                                  MismatchLog* log) {
  return launch(compare_values_kernel, tiles_for(closeness.elements), kThreads, stream, closeness,
                log);
}

cudaError_t launch_stream(cudaStream_t stream, const StreamWork& work) {
  const auto tiles = static_cast<unsigned>(work.bytes / kStreamGrainBytes);
  const std::uint64_t blocks = std::uint64_t{tiles} * work.passes;
  const auto* input = static_cast<const ulonglong2*>(work.first);
  auto* output = static_cast<ulonglong2*>(work.output);
  switch (work.kind) {
    case StreamKind::read:
      return launch(read_kernel, blocks, kThreads, stream, input, tiles,
                    static_cast<unsigned long long*>(work.output));
    case StreamKind::write:
      return launch(write_kernel, blocks, kThreads, stream, output, tiles, work.seed);
    case StreamKind::copy:
      return launch(copy_kernel, blocks, kThreads, stream, output, input, tiles);
    case StreamKind::triad:
      break;
  }
  return launch(triad_kernel, blocks, kThreads, stream, static_cast<float4*>(work.output),
                static_cast<const float4*>(work.first), static_cast<const float4*>(work.second),
                tiles);
}

cudaError_t launch_chase(cudaStream_t stream, const std::uint64_t* chain, ChaseCursor* cursor,
                         std::uint64_t steps) {
  return launch(chase_kernel, 1, 1, stream, chain, cursor, steps);
}

cudaError_t launch_reference_gemm(cudaStream_t stream, const GemmWork& work) {
  const auto row_tiles = static_cast<unsigned>((work.m + kGemmTile - 1) / kGemmTile);
  const std::uint64_t blocks = row_tiles * ((work.n + kGemmTile - 1) / kGemmTile);
  switch (gemm_reference_dtype(work.dtype)) {
    case Dtype::fp64:
      return launch(reference_gemm_kernel<double>, blocks, kThreads, stream, work, row_tiles);
    case Dtype::int32:
      return launch(reference_gemm_kernel<std::int32_t>, blocks, kThreads, stream, work, row_tiles);
    default:
      return launch(reference_gemm_kernel<float>, blocks, kThreads, stream, work, row_tiles);
  }
}

cudaError_t launch_delay(cudaStream_t stream, long long cycles) {
  return launch(delay_kernel, 1, 1, stream, cycles);
}

}  // namespace fabricbench
// NOLINTEND(modernize-avoid-c-arrays)
