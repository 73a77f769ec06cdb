#include "agent/health/nvml_links.h"

#include <fmt/format.h>

namespace fabricbench {
namespace {

constexpr unsigned kMaxNvlinks = 36;

// Field numbers are part of NVML's ABI, and older headers lack some of their names.
constexpr unsigned kLinksToSwitchField = 147;
constexpr unsigned kLinkStateField = 165;
constexpr std::uint64_t kLinkInactive = 0;

// A GPU has either the first three or, from Blackwell on, the last three.
const std::map<unsigned, const char*>& nvlink_error_fields() {
  static const std::map<unsigned, const char*> kNames = {
      {161, "replays"},        {162, "recoveries"}, {163, "crc_errors"},
      {208, "receive_errors"}, {215, "recoveries"}, {219, "effective_errors"}};
  return kNames;
}

}  // namespace

NvlinkStates read_nvlink_states(const NvmlLibrary& nvml, nvmlDevice_t device) {
  NvlinkStates links;
  std::optional<nvmlReturn_t> failure;
  std::vector<NvmlField> seem_down;
  const auto read_state = FB_NVML(nvml, nvmlDeviceGetNvLinkState);
  for (unsigned link = 0; link < kMaxNvlinks; ++link) {
    nvmlEnableState_t state{};
    const nvmlReturn_t status = read_state(device, link, &state);
    if (status == NVML_SUCCESS) {
      links.up[link] = state == NVML_FEATURE_ENABLED;
      if (state != NVML_FEATURE_ENABLED) {
        seem_down.push_back({.id = kLinkStateField, .scope = link});
      }
    } else if (!is_not_offered(status) && status != NVML_ERROR_INVALID_ARGUMENT) {
      // "Not supported" and "invalid argument" only mean that the GPU has no such link.
      failure = status;
    }
  }
  // Only the field tells a link that sleeps from one that is down.
  nvml.read_fields(device, seem_down);
  for (const NvmlField& field : seem_down) {
    links.up[field.scope] = field.status == NVML_SUCCESS && field.value != kLinkInactive;
  }
  links.status = failure.value_or(links.up.empty() ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS);
  return links;
}

std::optional<bool> nvlinks_lead_to_switch(const NvmlLibrary& nvml, nvmlDevice_t device) {
  if (const NvmlField to_switch = nvml.read_field(device, kLinksToSwitchField);
      to_switch.status == NVML_SUCCESS && to_switch.value > 0) {
    return true;
  }
  // A link that is down does not know what is at its other end.
  const auto read_peer = FB_NVML(nvml, nvmlDeviceGetNvLinkRemoteDeviceType);
  for (unsigned link = 0; link < kMaxNvlinks; ++link) {
    const auto peer = ask_nvml<nvmlIntNvLinkDeviceType_t>(read_peer, device, link);
    if (peer == NVML_NVLINK_DEVICE_TYPE_SWITCH || peer == NVML_NVLINK_DEVICE_TYPE_GPU) {
      return peer == NVML_NVLINK_DEVICE_TYPE_SWITCH;
    }
  }
  return std::nullopt;
}

void read_nvlink_health(const NvmlLibrary& nvml, nvmlDevice_t device, pb::HealthReading& reading) {
  const NvlinkStates links = read_nvlink_states(nvml, device);
  nvml.note_gap(reading, "nvlinks", links.status);
  std::vector<NvmlField> fields;
  for (const auto& [link, up] : links.up) {
    (*reading.mutable_states())[fmt::format("nvlink{}", link)] = up ? "up" : "down";
    for (const auto& [id, name] : nvlink_error_fields()) {
      fields.push_back({.id = id, .scope = link});
    }
  }
  nvml.read_fields(device, fields);
  bool any_up = false;
  bool any_offered = false;
  for (const NvmlField& field : fields) {
    const bool up = links.up.at(field.scope);
    any_up |= up;
    any_offered |= !is_not_offered(field.status);
    if (field.status == NVML_SUCCESS) {
      (*reading.mutable_counters())[fmt::format("nvlink{}_{}", field.scope,
                                                nvlink_error_fields().at(field.id))] = field.value;
    } else if (up && !is_not_offered(field.status)) {
      nvml.note_gap(reading, "nvlink_errors", field.status);
    }
  }
  if (any_up && !any_offered) {
    nvml.note_gap(reading, "nvlink_errors", NVML_ERROR_NOT_SUPPORTED);
  }
}

}  // namespace fabricbench
