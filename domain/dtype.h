// Element types and their sizes. nvcc compiles this too, so it is C++17 and needs no other library.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#ifdef __CUDACC__
#define FB_HOST_DEVICE __host__ __device__
#else
#define FB_HOST_DEVICE
#endif

namespace fabricbench {

// tf32 is stored as fp32 with ten mantissa bits; fp8 is E4M3; int32 is only int8 GEMM's output.
enum class Dtype : std::uint8_t { fp64, fp32, tf32, fp16, bf16, fp8, int8, int32 };

std::optional<Dtype> find_dtype(const std::string& name);
// Throws bad_input.
Dtype parse_dtype(const std::string& name);
std::string dtype_name(Dtype dtype);

FB_HOST_DEVICE inline unsigned element_bytes(Dtype dtype) {
  switch (dtype) {
    case Dtype::fp64:
      return 8;
    case Dtype::fp16:
    case Dtype::bf16:
      return 2;
    case Dtype::fp8:
    case Dtype::int8:
      return 1;
    default:
      return 4;
  }
}

// The type of a matrix product whose factors are of type `input`.
FB_HOST_DEVICE inline Dtype gemm_output_dtype(Dtype input) {
  if (input == Dtype::int8) {
    return Dtype::int32;
  }
  if (input == Dtype::tf32) {
    return Dtype::fp32;
  }
  return input == Dtype::fp8 ? Dtype::bf16 : input;
}

}  // namespace fabricbench
