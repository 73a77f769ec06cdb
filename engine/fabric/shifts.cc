#include "engine/fabric/shifts.h"

#include <algorithm>
#include <set>

namespace fabricbench {
namespace {

// A few odd nodes, such as one that has lost a GPU, do not make all the others take turns. Round
// keeps their GPUs to one probe each.
bool usually_share_a_gpu(const Layout& layout, int one, int other) {
  int sharing = 0;
  for (int node = 0; node < layout.node_count(); ++node) {
    sharing += layout.share_a_gpu(node, one, other) ? 1 : 0;
  }
  return 2 * sharing >= layout.node_count();
}

}  // namespace

std::vector<Shift> shifts_in_turn(const Layout& layout, pb::Backend backend,
                                  std::optional<int> only_rail,
                                  std::span<const pb::Task* const> tasks) {
  std::vector<Shift> shifts;
  for (int rail = 0; rail < layout.rail_count(); ++rail) {
    if (only_rail.value_or(rail) != rail) {
      continue;
    }
    const auto fitting = std::ranges::find_if(shifts, [&](const Shift& shift) {
      return backend != pb::BACKEND_CUDA || std::ranges::none_of(shift.rails, [&](int other) {
               return usually_share_a_gpu(layout, rail, other);
             });
    });
    (fitting == shifts.end() ? shifts.emplace_back() : *fitting).rails.push_back(rail);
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
