#pragma once

#include <vector>

#include "kernels/harness/sampler.h"

namespace fabricbench {

// One link in every GPU cache line, and in every pair of CPU lines, which are fetched together.
inline constexpr size_t kChaseStrideBytes = 128;

// A random cycle through a buffer, which no prefetcher can follow.
class PointerChase {
 public:
  // The chain lives in `owner`'s memory.
  PointerChase(Device& owner, size_t bytes, std::uint64_t seed);

  // Times dependent loads by `walker`, which must be able to address the owner's memory. The point
  // has latency_ns, and is wrong if the walk did not end where the cycle says.
  pb::Point measure_from(Context& context, Device& walker) const;

 private:
  // Word positions, in the order visited.
  std::vector<std::uint64_t> cycle_;
  Buffer chain_;
};

}  // namespace fabricbench
