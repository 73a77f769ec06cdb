#include "kernels/backends/cpu/cpu_stream.h"

#include <omp.h>

#include <array>
#include <atomic>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "kernels/harness/pattern.h"

namespace fabricbench {
namespace {

// One register of each width, as 64-bit words and as floats, with its non-temporal store.
struct Width16 {
  using Words = std::uint64_t __attribute__((vector_size(16)));
  using Floats = float __attribute__((vector_size(16)));
  static void store_past_cache(Words* to, const Words& value) {
#ifdef __x86_64__
    _mm_stream_si128(reinterpret_cast<__m128i*>(to), reinterpret_cast<__m128i>(value));
#else
    *to = value;
#endif
  }
};

#ifdef __x86_64__
struct Width32 {
  using Words = std::uint64_t __attribute__((vector_size(32)));
  using Floats = float __attribute__((vector_size(32)));
  [[gnu::target("avx2")]] static void store_past_cache(Words* to, const Words& value) {
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to), reinterpret_cast<__m256i>(value));
  }
};

struct Width64 {
  using Words = std::uint64_t __attribute__((vector_size(64)));
  using Floats = float __attribute__((vector_size(64)));
  [[gnu::target("avx512f")]] static void store_past_cache(Words* to, const Words& value) {
    _mm512_stream_si512(reinterpret_cast<__m512i*>(to), reinterpret_cast<__m512i>(value));
  }
};
#endif

// One thread's part of a pass. The range is a multiple of kRangeGrainBytes.
struct StreamRange {
  const StreamWork& work;
  size_t begin_byte;
  size_t end_byte;
  bool bypass_cache;
};

constexpr size_t kRangeGrainBytes = 256;
constexpr size_t kCacheLineBytes = 64;
constexpr size_t kPrefetchBytes = 1024;

// Returns the sum of the words, if the work is a read.
template <typename Width, bool kBypassCache>
std::uint64_t stream_range(const StreamRange& range) {
  using Words = typename Width::Words;
  using Floats = typename Width::Floats;
  constexpr size_t kLanes = sizeof(Words) / sizeof(std::uint64_t);
  const auto* first = static_cast<const Words*>(range.work.first);
  const auto* second = static_cast<const Words*>(range.work.second);
  auto* output = static_cast<Words*>(range.work.output);
  const size_t begin = range.begin_byte / sizeof(Words);
  const size_t end = range.end_byte / sizeof(Words);
  const auto store = [output](size_t i, const Words& value) {
    if constexpr (kBypassCache) {
      Width::store_past_cache(output + i, value);
    } else {
      output[i] = value;
    }
  };

  Words words{};
  switch (range.work.kind) {
    case StreamKind::read: {
      Words more{};
      for (size_t i = begin; i < end; i += 4) {
        words += first[i] + first[i + 1];
        more += first[i + 2] + first[i + 3];
      }
      words += more;
      break;
    }
    case StreamKind::write:
      for (size_t lane = 0; lane < kLanes; ++lane) {
        words[lane] = sequence_word(range.work.seed, (begin * kLanes) + lane);
      }
      for (size_t i = begin; i < end; ++i) {
        store(i, words);
        words += kLanes * kGoldenRatio;
      }
      break;
    case StreamKind::copy:
      // Loads in a batch keep more of them in flight than loads that alternate with stores.
      for (size_t i = begin; i < end; i += 4) {
        for (size_t line = 0; line < 4 * sizeof(Words); line += kCacheLineBytes) {
          __builtin_prefetch(reinterpret_cast<const char*>(first + i) + kPrefetchBytes + line);
        }
        const Words a = first[i];
        const Words b = first[i + 1];
        const Words c = first[i + 2];
        const Words d = first[i + 3];
        store(i, a);
        store(i + 1, b);
        store(i + 2, c);
        store(i + 3, d);
      }
      break;
    case StreamKind::triad:
      for (size_t i = begin; i < end; ++i) {
        store(i, reinterpret_cast<Words>(reinterpret_cast<Floats>(first[i]) +
                                         (kTriadFactor * reinterpret_cast<Floats>(second[i]))));
      }
      break;
  }
  std::uint64_t sum = 0;
  for (size_t lane = 0; lane < kLanes; ++lane) {
    sum += words[lane];
  }
  return sum;
}

template <typename Width>
std::uint64_t stream_with(const StreamRange& range) {
  return range.bypass_cache ? stream_range<Width, true>(range) : stream_range<Width, false>(range);
}

#ifdef __x86_64__
[[gnu::target("avx512f"), gnu::flatten]] std::uint64_t stream_avx512(const StreamRange& range) {
  return stream_with<Width64>(range);
}

[[gnu::target("avx2"), gnu::flatten]] std::uint64_t stream_avx2(const StreamRange& range) {
  return stream_with<Width32>(range);
}
#endif

auto widest_stream() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) {
    return &stream_avx512;
  }
  if (__builtin_cpu_supports("avx2")) {
    return &stream_avx2;
  }
#endif
  return &stream_with<Width16>;
}

}  // namespace

void run_cpu_stream(const StreamWork& work, bool bypass_cache) {
  const auto stream = widest_stream();
#pragma omp parallel
  {
    const size_t thread = omp_get_thread_num();
    const size_t threads = omp_get_num_threads();
    const size_t grains = work.bytes / kRangeGrainBytes;
    const StreamRange range{.work = work,
                            .begin_byte = grains * thread / threads * kRangeGrainBytes,
                            .end_byte = grains * (thread + 1) / threads * kRangeGrainBytes,
                            .bypass_cache = bypass_cache};
    std::uint64_t sum = 0;
    for (std::uint32_t pass = 0; pass < work.passes; ++pass) {
      sum += stream(range);
      // Keeps the compiler from merging passes that do the same thing.
      std::atomic_signal_fence(std::memory_order_seq_cst);
    }
    // Drains the non-temporal stores.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (work.kind == StreamKind::read) {
      std::atomic_ref(static_cast<std::uint64_t*>(work.output)[thread % kChecksumWords]) += sum;
    }
  }
}

}  // namespace fabricbench
