// Two probes on one GPU would time-slice it, and both look slow. So where rails share GPUs, as the
// two ports of a card do, they are divided into shifts that take turns. Each shift has the rounds
// of a whole diagnosis.
#pragma once

#include <span>
#include <vector>

#include "engine/fabric/fabric_map.h"

namespace fabricbench {

struct Shift {
  std::vector<int> rails;
  std::uint32_t rounds_done = 0;
};

// In the order in which they are to be offered the next round. `only_rail` leaves the others out.
// Probes that use no GPU need a single shift.
std::vector<Shift> shifts_in_turn(const FabricMap& map, bool uses_gpus,
                                  std::optional<int> only_rail,
                                  std::span<const pb::Task* const> tasks);

}  // namespace fabricbench
