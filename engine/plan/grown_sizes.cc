#include "engine/plan/grown_sizes.h"

#include <algorithm>
#include <bit>
#include <set>

#include "common/units.h"
#include "domain/backend.h"
#include "domain/result_keys.h"

namespace fabricbench {
namespace {

// A larger call would take too long on a slow network.
constexpr std::uint64_t kMostGrownHostBytes = 256 * kMiB;

// Two buffers must fit into every GPU, beside NCCL's own.
std::uint64_t most_grown_gpu_bytes(const pb::Manifest& manifest, const pb::Task& task) {
  const std::set<std::string> nodes(task.nodes().begin(), task.nodes().end());
  std::uint64_t least_memory = UINT64_MAX;
  for (const pb::Node& node : manifest.nodes()) {
    if (nodes.contains(node.name())) {
      for (const pb::Gpu& gpu : node.inventory().gpus()) {
        least_memory = std::min(least_memory, gpu.memory_bytes());
      }
    }
  }
  return std::bit_floor(least_memory / 3);
}

}  // namespace

void grow_size_with_ranks(const pb::Manifest& manifest, const pb::Task& task, Params& params) {
  const auto ranks_of_size = lookup(params, param_key::kSizeRanks);
  if (!ranks_of_size) {
    return;
  }
  params.erase(param_key::kSizeRanks);
  const auto size = static_cast<double>(params.at(param_key::kSize).integer());
  const std::uint64_t most =
      runs_on_gpus(task.backend()) ? most_grown_gpu_bytes(manifest, task) : kMostGrownHostBytes;
  const double grown = std::min(size * task.ranks() / static_cast<double>(ranks_of_size->integer()),
                                static_cast<double>(most));
  if (grown > size) {
    params[param_key::kRequestedSize] = integer_value(static_cast<std::uint64_t>(size));
    params[param_key::kSize] = integer_value(static_cast<std::uint64_t>(grown));
  }
}

}  // namespace fabricbench
