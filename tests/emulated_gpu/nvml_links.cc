// The emulated NVML's NVLinks, fields and fabric state. The fabric is given in nvml.h's own
// structures, so that the tests check the agent's copy of their layout.
#include <algorithm>
#include <optional>
#include <type_traits>

#include "tests/emulated_gpu/nvml_node.h"

namespace fabricbench::emulated {
namespace {

using NumbersByName = std::map<std::string, unsigned>;

unsigned link_count(nvmlDevice_t device) {
  const bool has_links =
      nvml_setting(device, "has_nvlink", true) && !nvml_setting(device, "minimal", false);
  return has_links ? nvml_setting(device, "nvlinks", 18U) : 0;
}

unsigned links_down(nvmlDevice_t device) {
  const unsigned links = link_count(device);
  const unsigned active = std::min(links, nvml_setting(device, "active_nvlinks", links));
  return std::clamp(nvml_setting(device, "nvlinks_down", 0U), links - active, links);
}

std::string link_peer(nvmlDevice_t device) {
  return nvml_setting(device, "nvlink_peer", std::string());
}

// Fields go by number, since older headers lack some of their names.
std::optional<std::uint64_t> link_field(nvmlDevice_t device, unsigned id, unsigned link) {
  if (link >= link_count(device)) {
    return std::nullopt;
  }
  if (id == 147 && !link_peer(device).empty()) {  // The links that lead to a switch.
    return link_peer(device) == "switch" ? link_count(device) - links_down(device) : 0;
  }
  if (id == 165) {  // Inactive, active or asleep.
    const std::uint64_t up = nvml_setting(device, "nvlinks_asleep", false) ? 2 : 1;
    return link >= links_down(device) ? up : 0;
  }
  const bool blackwell = nvml_setting(device, "nvlink_errors", std::string()) == "blackwell";
  const auto counters = blackwell ? std::array{208U, 215U, 219U} : std::array{163U, 161U, 162U};
  if (std::ranges::count(counters, id) == 0) {
    return std::nullopt;
  }
  return id == counters.front() && link == 7 ? rising(device, "nvlink7_crc_errors") : 0;
}

std::optional<std::uint64_t> recovery_action(nvmlDevice_t device) {
  const NumbersByName actions = {{"none", 0},           {"reset", 1},  {"gpu_reset", 1},
                                 {"node_reboot", 2},    {"reboot", 2}, {"drain_p2p", 3},
                                 {"drain_and_reset", 4}};
  const auto found = actions.find(nvml_setting(device, "recovery_action", std::string()));
  return found != actions.end() ? std::optional(found->second) : std::nullopt;
}

void fill_field(nvmlDevice_t device, nvmlFieldValue_t& field) {
  const bool of_links = field.fieldId != 230;
  const auto value =
      of_links ? link_field(device, field.fieldId, field.scopeId) : recovery_action(device);
  const std::string name = (of_links ? "NvLinkField" : "Field") + std::to_string(field.fieldId);
  field.nvmlReturn = value ? planted_status(device, name) : NVML_ERROR_NOT_SUPPORTED;
  field.valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
  field.value.ullVal = value.value_or(0);
}

// A word that is not listed is taken for the worst, and an absent one is "not supported".
unsigned health_number(const nlohmann::json& health, const char* key, const NumbersByName& numbers,
                       unsigned worst) {
  if (!health.contains(key)) {
    return 0;
  }
  const auto found = numbers.find(health.at(key));
  return found != numbers.end() ? found->second : worst;
}

unsigned health_mask(const nlohmann::json& health) {
  const NumbersByName flag = {{"false", 2}};
  const NumbersByName configurations = {
      {"none", 1}, {"no_partition", 4}, {"insufficient_nvlinks", 5}};
  return health_number(health, "bandwidth", {{"full", 2}}, 1) |
         (health_number(health, "route_recovery_in_progress", flag, 1) << 2U) |
         (health_number(health, "route_unhealthy", flag, 1) << 4U) |
         (health_number(health, "access_timeout_recovery", flag, 1) << 6U) |
         (health_number(health, "incorrect_configuration", configurations, 2) << 8U) |
         (health_number(health, "partition_assigned", flag, 1) << 12U);
}

template <typename Info>
nvmlReturn_t fill_fabric(nvmlDevice_t device, Info& info) {
  const nlohmann::json fabric = nvml_setting(device, "fabric", nlohmann::json());
  if (fabric.is_null()) {
    return NVML_ERROR_NOT_SUPPORTED;
  }
  const NumbersByName states = {
      {"not_supported", 0}, {"not_started", 1}, {"in_progress", 2}, {"completed", 3}};
  info.state = static_cast<unsigned char>(states.at(fabric.value("state", "completed")));
  info.status = nvml_status_called(fabric.value("status", "success"));
  // The first headers of CUDA 12 call the clique a partition.
  if constexpr (requires { info.cliqueId; }) {
    info.cliqueId = fabric.value("clique", 0U);
  } else {
    info.partitionId = fabric.value("clique", 0U);
  }
  std::string digits = fabric.value("cluster_uuid", "");
  std::erase(digits, '-');
  digits.resize(2 * sizeof(info.clusterUuid), '0');
  for (size_t i = 0; i < sizeof(info.clusterUuid); ++i) {
    info.clusterUuid[i] = static_cast<std::remove_extent_t<decltype(info.clusterUuid)>>(
        std::stoi(digits.substr(2 * i, 2), nullptr, 16));
  }
  const nlohmann::json health = fabric.value("health", nlohmann::json::object());
  if constexpr (requires { info.healthMask; }) {
    info.healthMask = health_mask(health);
  }
  if constexpr (requires { info.healthSummary; }) {
    info.healthSummary = static_cast<unsigned char>(
        health_number(health, "summary", {{"healthy", 1}, {"limited_capacity", 3}}, 2));
  }
  return NVML_SUCCESS;
}

}  // namespace

extern "C" {

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link,
                                      nvmlEnableState_t* state) {
  if (link >= link_count(device)) {
    return link_count(device) > 0 ? NVML_ERROR_INVALID_ARGUMENT : NVML_ERROR_NOT_SUPPORTED;
  }
  const bool active = link >= links_down(device) && !nvml_setting(device, "nvlinks_asleep", false);
  return answer(device, state, active ? NVML_FEATURE_ENABLED : NVML_FEATURE_DISABLED);
}

nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t device, unsigned link,
                                                 nvmlIntNvLinkDeviceType_t* type) {
  if (link < links_down(device) || link >= link_count(device) || link_peer(device).empty()) {
    return NVML_ERROR_NOT_SUPPORTED;
  }
  return answer(
      device, type,
      link_peer(device) == "switch" ? NVML_NVLINK_DEVICE_TYPE_SWITCH : NVML_NVLINK_DEVICE_TYPE_GPU);
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t* fields) {
  std::for_each_n(fields, count, [&](nvmlFieldValue_t& field) { fill_field(device, field); });
  return planted_status(device);
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfo(nvmlDevice_t device, nvmlGpuFabricInfo_t* info) {
  const nvmlReturn_t status = planted_status(device);
  return status == NVML_SUCCESS ? fill_fabric(device, *info) : status;
}

#ifdef nvmlGpuFabricInfo_v2
nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t* info) {
  const int newest = nvml_setting(device, "fabric_version", 3);
  if (newest < 2) {
    return NVML_ERROR_FUNCTION_NOT_FOUND;
  }
  if (const nvmlReturn_t status = planted_status(device); status != NVML_SUCCESS) {
    return status;
  }
#ifdef nvmlGpuFabricInfo_v3
  if (info->version == nvmlGpuFabricInfo_v3 && newest >= 3) {
    return fill_fabric(device, *info);
  }
#endif
  return info->version == nvmlGpuFabricInfo_v2
             ? fill_fabric(device, *reinterpret_cast<nvmlGpuFabricInfo_v2_t*>(info))
             : NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
}
#endif

}  // extern "C"
}  // namespace fabricbench::emulated
