// The sizes, buffers and expected data of the collectives, as in nccl-tests.
#pragma once

#include <optional>

#include "kernels/harness/device.h"

namespace fabricbench {

struct CollectiveLayout {
  // The argument of the library call. Zero where the request is too small to share out.
  size_t count = 0;
  // The larger of one rank's two buffers: nccl-tests' "size".
  size_t size_bytes = 0;
  size_t send_bytes = 0;
  size_t receive_bytes = 0;
  // Where the two lie within one buffer, when the call is in place.
  size_t send_offset = 0;
  size_t receive_offset = 0;
  Pattern input;
  // Nothing for a rank that receives nothing.
  std::optional<Pattern> expected;
};

struct CollectiveShape {
  Collective collective = Collective::all_reduce;
  Dtype dtype = Dtype::fp32;
  size_t requested_bytes = 0;
  std::uint32_t rank = 0;
  std::uint32_t ranks = 1;
  std::uint32_t root = 0;
  std::uint64_t seed = 0;
};

CollectiveLayout lay_out(const CollectiveShape& shape);

}  // namespace fabricbench
