#include "engine/fabric/shifts.h"

#include <algorithm>
#include <set>

namespace fabricbench {
namespace {

// On at least half of the nodes. A few odd ones, such as a node that has lost a GPU, should not
// make all the others take turns; Round itself gives each of their GPUs only one probe.
bool usually_share_a_gpu(const FabricMap& map, int one, int other) {
  int sharing = 0;
  for (int node = 0; node < map.node_count(); ++node) {
    if (map.share_a_gpu(node, one, other)) {
      ++sharing;
    }
  }
  return 2 * sharing >= map.node_count();
}

}  // namespace

std::vector<Shift> shifts_in_turn(const FabricMap& map, bool uses_gpus,
                                  std::optional<int> only_rail,
                                  std::span<const pb::Task* const> tasks) {
  std::vector<Shift> shifts;
  for (const int rail : map.rails(only_rail)) {
    const auto clashes = [&](int other) {
      return uses_gpus && usually_share_a_gpu(map, rail, other);
    };
    const auto fitting = std::ranges::find_if(
        shifts, [&](const Shift& shift) { return std::ranges::none_of(shift.rails, clashes); });
    if (fitting != shifts.end()) {
      fitting->rails.push_back(rail);
    } else {
      shifts.push_back({.rails = {rail}});
    }
  }
  for (Shift& shift : shifts) {
    std::set<std::uint32_t> rounds;
    for (const pb::Task* task : tasks) {
      if (std::ranges::binary_search(shift.rails, static_cast<int>(task->rail()))) {
        rounds.insert(task->round());
      }
    }
    shift.rounds_done = static_cast<std::uint32_t>(rounds.size());
  }
  std::ranges::stable_sort(shifts, {}, &Shift::rounds_done);
  return shifts;
}

}  // namespace fabricbench
