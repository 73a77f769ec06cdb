// Plain descriptions of the work that a Device does. nvcc compiles this too.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/harness/encoding.h"

namespace fabricbench {

// How many wrong elements a comparison locates; it counts them all.
inline constexpr unsigned kMaxLocations = 8;

// What a comparison does to each element once it has read it.
enum class Scan : std::uint8_t { read_only, invert_ascending, invert_descending };

enum class StreamKind : std::uint8_t { read, write, copy, triad };

// Arrays are a whole number of these, so that no kernel has a ragged end.
inline constexpr std::size_t kStreamGrainBytes = 16384;
// A read leaves its sum spread over this many words, to keep atomic additions apart.
inline constexpr unsigned kChecksumWords = 1024;

struct StreamWork {
  StreamKind kind = StreamKind::read;
  // Of each array.
  std::size_t bytes = 0;
  // Repeats within one call, so that an array small enough for a cache still outlasts a launch.
  std::uint32_t passes = 1;
  // write: sequence_word(seed, i). copy: first. triad: first + kTriadFactor x second, in fp32.
  // read: kChecksumWords words, to which the 64-bit words of `first` are added.
  void* output = nullptr;
  const void* first = nullptr;
  const void* second = nullptr;
  std::uint64_t seed = 0;
};

// Where a pointer chase stands: chain[position] holds the next position.
struct ChaseCursor {
  std::uint64_t position = 0;
  std::uint64_t steps = 0;
};

// c[i + j m] = the sum over l of a[i k + l] b[j k + l]. This is BLAS's "TN", the one layout that
// every tensor-core type supports.
struct GemmWork {
  Dtype dtype = Dtype::fp32;
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  const void* a = nullptr;
  const void* b = nullptr;
  void* c = nullptr;
};

// The type in which the reference product is summed and stored.
FB_HOST_DEVICE inline Dtype gemm_reference_dtype(Dtype input) {
  if (input == Dtype::int8) {
    return Dtype::int32;
  }
  return input == Dtype::fp64 ? Dtype::fp64 : Dtype::fp32;
}

// Compares two arrays as numbers. Not a number is never close.
struct Closeness {
  const void* actual = nullptr;
  Dtype actual_dtype = Dtype::fp32;
  const void* expected = nullptr;
  Dtype expected_dtype = Dtype::fp32;
  std::uint64_t elements = 0;
  double absolute = 0;
  double relative = 0;

  FB_HOST_DEVICE bool holds_at(std::uint64_t index) const {
    const auto want = decode<double>(expected_dtype, expected, index);
    const double error = decode<double>(actual_dtype, actual, index) - want;
    const double allowed = absolute + (relative * (want < 0 ? -want : want));
    return error <= allowed && -error <= allowed;
  }
};

}  // namespace fabricbench
