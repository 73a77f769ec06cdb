#include "engine/analysis/nvlink.h"

#include <algorithm>

#include "domain/hardware/accelerators.h"

namespace fabricbench {
namespace {

// A smaller virtual machine is often given baseboard GPUs without their links.
constexpr int kGpusOfSmallestBaseboard = 4;
// A baseboard without switches has four GPUs, and divides each one's links among the other three.
constexpr int kMeshPeers = kGpusOfSmallestBaseboard - 1;

bool has_nvswitch(const pb::Inventory& inventory) {
  return std::ranges::any_of(inventory.gpus(), [&](const pb::Gpu& gpu) {
    return gpu.behind_nvswitch() || gpu.fabric().has_domain() ||
           (gpu.nvswitch_unknown() && inventory.gpus_size() > kGpusOfSmallestBaseboard);
  });
}

}  // namespace

std::optional<double> nvlink_gb_per_s(const pb::Inventory& inventory) {
  const auto& gpus = inventory.gpus();
  if (gpus.empty() || std::ranges::any_of(gpus, &pb::Gpu::partitioned)) {
    return std::nullopt;
  }
  const Accelerator* known = find_accelerator(gpus[0].model());
  const bool has_links =
      gpus.size() >= kGpusOfSmallestBaseboard ||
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
