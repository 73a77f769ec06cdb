#include "kernels/benchmarks/pointer_chase.h"

#include <algorithm>
#include <random>

#include "kernels/harness/host_memory.h"

namespace fabricbench {
namespace {

constexpr std::uint64_t kChaseStepsPerCall = 10'000;
// One lap brings a chain that fits into the cache; this many links span 64 MiB.
constexpr std::uint64_t kMaxWarmUpSteps = 1 << 19;

}  // namespace

PointerChase::PointerChase(Device& owner, size_t bytes, std::uint64_t seed)
    : cycle_(bytes / kChaseStrideBytes), chain_(owner.allocate(bytes, Memory::device)) {
  for (size_t i = 0; i < cycle_.size(); ++i) {
    cycle_[i] = i * kChaseStrideBytes / sizeof(std::uint64_t);
  }
  std::shuffle(cycle_.begin() + 1, cycle_.end(), std::mt19937_64(seed));
  const Buffer staged = allocate_host(bytes);
  auto* words = reinterpret_cast<std::uint64_t*>(staged.data());
  for (size_t i = 0; i < cycle_.size(); ++i) {
    words[cycle_[i]] = cycle_[(i + 1) % cycle_.size()];
  }
  owner.copy(chain_.bytes(), staged.bytes());
  owner.synchronize();
}

pb::Point PointerChase::measure_from(Context& context, Device& walker) const {
  const Buffer cursor = walker.allocate(sizeof(ChaseCursor), Memory::device);
  walker.fill(cursor.bytes(), {.kind = PatternKind::constant});
  std::uint64_t steps = 0;
  const auto walk = [&](std::uint64_t count) {
    walker.chase(chain_.bytes(), cursor.bytes(), count);
    steps += count;
  };
  if (cycle_.size() <= kMaxWarmUpSteps) {
    walk(cycle_.size());
  }
  const Workload workload{
      .device = &walker,
      .run = [&] { walk(kChaseStepsPerCall); },
      .check =
          [&] {
            const auto end = download<ChaseCursor>(walker, cursor.bytes());
            return Mismatches::unless(end.steps == steps &&
                                      end.position == cycle_[steps % cycle_.size()]);
          }};
  pb::Point point = to_point(context, measure(context, workload));
  (*point.mutable_metrics())["latency_ns"] = median_time_us(point) * 1e3 / kChaseStepsPerCall;
  return point;
}

}  // namespace fabricbench
