#pragma once

#include <cstdint>
#include <vector>

#include "kernels/transports/verbs/verbs_link.h"

namespace fabricbench {

enum class Checking : std::uint8_t {
  // A slot is written again only once the receiver has checked it. If the receiver cannot keep up,
  // the sender pauses until the ring is empty, and that time does not count.
  every_byte,
  // The sender never pauses, so that it keeps a shared link full. Only the last lap is checked.
  last_lap,
};

// Writes on these lanes as fast as they go. If one of them dies or they all stall, it gives them
// up.
std::vector<RateSample> stream_writes(VerbsLink& link, const std::vector<size_t>& lanes,
                                      Checking checking, double duration_s);

}  // namespace fabricbench
