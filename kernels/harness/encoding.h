// The bits of each element type. nvcc compiles this too, so it is C++17 and library-free.
#pragma once

#include <cstdint>
#include <cstring>

#include "domain/dtype.h"

namespace fabricbench {

template <typename To, typename From>
FB_HOST_DEVICE To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

// Rounds toward zero and flushes subnormals. `value` must lie within the format's range.
FB_HOST_DEVICE inline std::uint32_t encode_minifloat(float value, int exponent_bits,
                                                     int mantissa_bits) {
  const auto bits = same_bits<std::uint32_t>(value);
  const int exponent = static_cast<int>((bits >> 23) & 0xff) - 128 + (1 << (exponent_bits - 1));
  if (exponent <= 0) {
    return 0;
  }
  return ((bits >> 31) << (exponent_bits + mantissa_bits)) |
         (static_cast<std::uint32_t>(exponent) << mantissa_bits) |
         ((bits & 0x7fffff) >> (23 - mantissa_bits));
}

// The highest exponent decodes as not a number, whatever its mantissa.
FB_HOST_DEVICE inline float decode_minifloat(std::uint32_t bits, int exponent_bits,
                                             int mantissa_bits) {
  const std::uint32_t top_exponent = (1U << exponent_bits) - 1;
  const std::uint32_t exponent = (bits >> mantissa_bits) & top_exponent;
  const std::uint32_t mantissa = bits & ((1U << mantissa_bits) - 1);
  if (exponent == top_exponent) {
    return same_bits<float>(0x7fc00000U);
  }
  const std::uint32_t significand = exponent == 0 ? 2 * mantissa : mantissa | (1U << mantissa_bits);
  const auto unit = same_bits<float>((exponent + 127 - (top_exponent >> 1) - mantissa_bits) << 23);
  const float magnitude = static_cast<float>(significand) * unit;
  return ((bits >> (exponent_bits + mantissa_bits)) & 1) != 0 ? -magnitude : magnitude;
}

// The stored form of `value`, rounded toward zero, in the low bits of the result.
FB_HOST_DEVICE inline std::uint64_t encode(Dtype dtype, float value) {
  switch (dtype) {
    case Dtype::fp64:
      return same_bits<std::uint64_t>(static_cast<double>(value));
    case Dtype::fp32:
      return same_bits<std::uint32_t>(value);
    case Dtype::tf32:
      return same_bits<std::uint32_t>(value) & 0xffffe000U;
    case Dtype::fp16:
      return encode_minifloat(value, 5, 10);
    case Dtype::bf16:
      return same_bits<std::uint32_t>(value) >> 16;
    case Dtype::fp8:
      return encode_minifloat(value, 4, 3);
    default:
      return static_cast<std::uint32_t>(static_cast<std::int32_t>(value));
  }
}

// Element `index` of an array of `dtype`.
template <typename Number>
FB_HOST_DEVICE Number decode(Dtype dtype, const void* array, std::uint64_t index) {
  switch (dtype) {
    case Dtype::fp64:
      return static_cast<Number>(static_cast<const double*>(array)[index]);
    case Dtype::fp16:
      return static_cast<Number>(
          decode_minifloat(static_cast<const std::uint16_t*>(array)[index], 5, 10));
    case Dtype::bf16:
      return static_cast<Number>(same_bits<float>(
          static_cast<std::uint32_t>(static_cast<const std::uint16_t*>(array)[index]) << 16));
    case Dtype::fp8:
      return static_cast<Number>(
          decode_minifloat(static_cast<const std::uint8_t*>(array)[index], 4, 3));
    case Dtype::int8:
      return static_cast<Number>(static_cast<const std::int8_t*>(array)[index]);
    case Dtype::int32:
      return static_cast<Number>(static_cast<const std::int32_t*>(array)[index]);
    default:
      return static_cast<Number>(static_cast<const float*>(array)[index]);
  }
}

// Calls `visit` with a zero of the unsigned type that is `bytes` wide.
template <typename Visitor>
auto with_word_type(unsigned bytes, Visitor visit) {
  switch (bytes) {
    case 1:
      return visit(std::uint8_t{});
    case 2:
      return visit(std::uint16_t{});
    case 4:
      return visit(std::uint32_t{});
    default:
      return visit(std::uint64_t{});
  }
}

}  // namespace fabricbench
