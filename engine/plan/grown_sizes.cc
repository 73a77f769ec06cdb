#include "engine/plan/grown_sizes.h"

#include <algorithm>
#include <bit>
#include <set>

#include "common/units.h"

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
  const auto ranks_of_size = lookup(params, "size_ranks");
  if (!ranks_of_size) {
    return;
  }
  params.erase("size_ranks");
  const auto size = static_cast<double>(params.at("size_bytes").integer());
  const std::uint64_t most = task.backend() == pb::BACKEND_CUDA
                                 ? most_grown_gpu_bytes(manifest, task)
                                 : kMostGrownHostBytes;
  const double grown = std::min(size * task.ranks() / static_cast<double>(ranks_of_size->integer()),
                                static_cast<double>(most));
  if (grown > size) {
    params["requested_size_bytes"] = integer_value(static_cast<std::uint64_t>(size));
    params["size_bytes"] = integer_value(static_cast<std::uint64_t>(grown));
  }
}

}  // namespace fabricbench
