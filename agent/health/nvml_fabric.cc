#include "agent/health/nvml_fabric.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "agent/health/nvml_links.h"

namespace fabricbench {
namespace {

// The structures are laid out here, so that a build with CUDA 12's nvml.h reads all that a newer
// driver gives. The first version is this one alone.
struct FabricRegistration {
  std::array<unsigned char, 16> cluster_uuid{};
  nvmlReturn_t status = NVML_SUCCESS;
  unsigned clique = 0;
  unsigned char state = 0;
};

// The second version ends before `health_summary`.
struct FabricInfo {
  unsigned version = 0;
  FabricRegistration registration;
  unsigned health_mask = 0;
  unsigned char health_summary = 0;
};

// NVML tells the versions of a structure apart by their size and number.
constexpr unsigned kFabricInfoV2 = unsigned{offsetof(FabricInfo, health_summary)} | (2U << 24U);
constexpr unsigned kFabricInfoV3 = unsigned{sizeof(FabricInfo)} | (3U << 24U);

// In a state, a flag or the summary, 0 means "not supported".
constexpr std::array kFabricStates = {"", "not_started", "in_progress", "completed"};
constexpr unsigned kFabricCompleted = 3;
constexpr unsigned kFlagTrue = 1;
constexpr unsigned kFlagFalse = 2;
constexpr unsigned kSummaryHealthy = 1;
constexpr unsigned kSummaryLimitedCapacity = 3;

nvmlReturn_t ask_fabric_info(const NvmlLibrary& nvml, nvmlDevice_t device, FabricInfo& info) {
  using Read = nvmlReturn_t (*)(nvmlDevice_t, void*);
  for (const unsigned version : {kFabricInfoV3, kFabricInfoV2}) {
    info = {.version = version};
    const nvmlReturn_t status = nvml.function<Read>("nvmlDeviceGetGpuFabricInfoV")(device, &info);
    if (status != NVML_ERROR_ARGUMENT_VERSION_MISMATCH && status != NVML_ERROR_INVALID_ARGUMENT &&
        !is_not_offered(status)) {
      return status;
    }
  }
  info = {};
  return nvml.function<Read>("nvmlDeviceGetGpuFabricInfo")(device, &info.registration);
}

std::string misconfiguration_name(unsigned code) {
  const std::map<unsigned, std::string> names = {
      {2, "wrong system GUID"},    {3, "wrong chassis serial number"}, {4, "no partition"},
      {5, "insufficient NVLinks"}, {6, "incompatible GPU firmware"},   {7, "invalid location"},
      {8, "invalid GPU state"}};
  return lookup(names, code).value_or(fmt::format("code {}", code));
}

void add_health_problems(const FabricInfo& info, pb::NvlinkFabric& fabric) {
  const auto flag_at = [&](unsigned shift) { return (info.health_mask >> shift) & 0x3U; };
  for (const auto& [shift, name] :
       {std::pair(0U, "degraded_bandwidth"), std::pair(2U, "route_recovery"),
        std::pair(4U, "route_unhealthy"), std::pair(6U, "access_timeout_recovery")}) {
    if (flag_at(shift) == kFlagTrue) {
      fabric.add_problems(name);
    }
  }
  // Here 1 is a correct configuration.
  if (const unsigned configuration = (info.health_mask >> 8U) & 0xfU; configuration > 1) {
    fabric.add_problems("misconfigured:" + misconfiguration_name(configuration));
  }
  if (flag_at(12) == kFlagFalse && info.health_summary != kSummaryHealthy) {
    fabric.add_problems("no_partition");
  }
  if (info.health_summary > kSummaryHealthy) {
    fabric.add_problems(info.health_summary == kSummaryLimitedCapacity ? "limited_capacity"
                                                                       : "unhealthy");
  }
}

std::optional<std::string> nvlink_domain_name(const FabricRegistration& registration) {
  const std::span<const unsigned char> bytes = registration.cluster_uuid;
  if (std::ranges::all_of(bytes, [](unsigned char byte) { return byte == 0; })) {
    return std::nullopt;
  }
  const auto hex = [&](size_t first, size_t count) {
    return fmt::format("{:02x}", fmt::join(bytes.subspan(first, count), ""));
  };
  return fmt::format("{}-{}-{}-{}-{}/{}", hex(0, 4), hex(4, 2), hex(6, 2), hex(8, 2), hex(10, 6),
                     registration.clique);
}

}  // namespace

nvmlReturn_t read_nvlink_fabric(const NvmlLibrary& nvml, nvmlDevice_t device,
                                pb::NvlinkFabric& fabric) {
  FabricInfo info;
  if (const nvmlReturn_t status = ask_fabric_info(nvml, device, info); status != NVML_SUCCESS) {
    return status;
  }
  const FabricRegistration& registration = info.registration;
  const bool completed = registration.state == kFabricCompleted;
  // "Not supported" is a failed registration only for a GPU that has switches to register with.
  const bool needs_no_manager = completed && registration.status == NVML_ERROR_NOT_SUPPORTED &&
                                nvlinks_lead_to_switch(nvml, device) != true;
  if (registration.state == 0 || registration.state >= kFabricStates.size() || needs_no_manager) {
    return NVML_ERROR_NOT_SUPPORTED;
  }
  fabric.set_state(kFabricStates.at(registration.state));
  // The rest means nothing until registration has ended.
  if (!completed) {
    return NVML_SUCCESS;
  }
  if (registration.status != NVML_SUCCESS) {
    fabric.add_problems("registration_failed:" + nvml.error_text(registration.status));
  } else if (const auto domain = nvlink_domain_name(registration)) {
    fabric.set_domain(*domain);
  }
  add_health_problems(info, fabric);
  return NVML_SUCCESS;
}

}  // namespace fabricbench
