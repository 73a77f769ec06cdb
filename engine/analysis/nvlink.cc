#include "engine/analysis/nvlink.h"

#include <algorithm>

#include "domain/blame_tuning.h"
#include "domain/hardware/accelerators.h"

namespace fabricbench {
namespace {

// A baseboard without switches has four GPUs, and divides each one's links among the other three.
constexpr int kMeshPeers = tuning::kGpusOfSmallestBaseboard - 1;

// Such a node has NVLink by design, so its absence is a fault.
bool has_a_whole_baseboard(int gpus_in_node) {
  return gpus_in_node >= tuning::kGpusOfSmallestBaseboard;
}

// Where NVML does not say, a baseboard that is larger than the smallest has switches.
bool has_nvswitch(const pb::Inventory& inventory) {
  return std::ranges::any_of(inventory.gpus(), [&](const pb::Gpu& gpu) {
    return gpu.behind_nvswitch() || gpu.fabric().has_domain() ||
           (gpu.nvswitch_unknown() && inventory.gpus_size() > tuning::kGpusOfSmallestBaseboard);
  });
}

}  // namespace

std::uint32_t required_nvlinks(const std::string& model, int gpus_in_node) {
  const Accelerator* known = find_accelerator(model);
  return known != nullptr && has_a_whole_baseboard(gpus_in_node) ? known->nvlinks : 0;
}

std::optional<double> nvlink_gb_per_s(const pb::Inventory& inventory) {
  const auto& gpus = inventory.gpus();
  if (gpus.empty() || std::ranges::any_of(gpus, &pb::Gpu::partitioned)) {
    return std::nullopt;
  }
  const Accelerator* known = find_accelerator(gpus[0].model());
  const bool has_links =
      has_a_whole_baseboard(gpus.size()) ||
      std::ranges::any_of(gpus, [](const pb::Gpu& gpu) { return gpu.active_nvlinks() > 0; });
  return known != nullptr && has_links ? lookup(known->peaks, "nvlink") : std::nullopt;
}

double nvlink_share(const pb::Inventory& inventory, int gpus) {
  return has_nvswitch(inventory) ? 1 : std::min(1.0, static_cast<double>(gpus - 1) / kMeshPeers);
}

std::optional<std::string> nvlink_domain(const pb::Inventory& inventory) {
  if (lookup(inventory.environment(), "NCCL_MNNVL_ENABLE") == "0") {
    return std::nullopt;
  }
  for (const pb::Gpu& gpu : inventory.gpus()) {
    if (gpu.fabric().has_domain()) {
      return gpu.fabric().domain();
    }
  }
  return std::nullopt;
}

}  // namespace fabricbench
