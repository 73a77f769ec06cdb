// What a rank's conditions say of the way that its traffic took.
#pragma once

#include <cstdint>

#include "common/names.h"

namespace fabricbench {

// NCCL chose TCP. "Socket" is its own name for that network.
inline bool used_sockets(const pb::Rank& rank) {
  return lookup(rank.conditions(), "network") == "Socket";
}

enum class GpuDirect : std::uint8_t { unknown, used, unused };

inline GpuDirect gpudirect_of(const pb::Rank& rank) {
  const auto said = lookup(rank.conditions(), "gpudirect");
  if (said == "yes") {
    return GpuDirect::used;
  }
  return said == "no" ? GpuDirect::unused : GpuDirect::unknown;
}

}  // namespace fabricbench
