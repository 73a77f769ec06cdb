// What the emulated NVML reads from the node file. A key may stand in a GPU's object or, for all
// GPUs at once, at the top. tests/captures/smi_gpus.h writes these keys from a real capture.
//
//   serial, firmware, memory_bytes, power_limit_w, sm_clock_mhz, memory_clock_mhz, temperature_c,
//   clock_reasons, pcie_generation, pcie_width, pcie_max_generation, pcie_max_width, ecc_enabled,
//   rows_corrected, rows_uncorrected, remap_pending, remap_failed, recovery_action
//                     What the GPU reports.
//   c2c               It reaches its host over C2C, and its memory is a NUMA node.
//   utilization       During a task. Between tasks it is idle_utilization, or else the same.
//   used_bytes, processes, tenant_file
//                     Signs of a tenant.
//   pcie_replays, ecc_corrected, ecc_uncorrected, nvlink7_crc_errors
//                     How far the counter rises at each reading, from its value in "counted".
//   xid, falls_off    An Xid in each task; the GPU is lost after its first health reading.
//   nvlinks           How many it has. Fewer are up with active_nvlinks or nvlinks_down.
//   nvlinks_asleep    The links that are up are in their power-saving state.
//   nvlink_peer       "switch" or "gpu". Without it, the driver does not say.
//   nvlink_errors     Which error counters it has: "hopper" or "blackwell".
//   fabric            {"state", "status", "clique", "cluster_uuid", "health": {...}}, in
//                     nvidia-smi's words in lower case. It is completed and healthy by default.
//   fabric_version    The newest version of the fabric structure that the driver knows, 1 to 3.
//   nvml              Calls that fail, by any part of their name: {"NvLink": "not_supported"}, or
//                     {"EccErrors": {"error": "unknown", "after": 2}} to let two calls succeed.
//                     A field's name is NvLinkField161 or Field230.
//   minimal           Most queries are unsupported.
#pragma once

#include <nvml.h>

#include <map>
#include <mutex>
#include <source_location>

#include "tests/emulated_gpu/node_file.h"

struct nvmlDevice_st {
  int index;
};

namespace fabricbench::emulated {

// `device` is null for a call that concerns no one GPU.
template <typename Value>
Value nvml_setting(nvmlDevice_t device, const char* name, Value healthy) {
  Value of_node = node().value(name, std::move(healthy));
  return device != nullptr ? trait(device->index, name, std::move(of_node)) : of_node;
}

inline nvmlReturn_t nvml_status_called(const std::string& name) {
  static const std::map<std::string, nvmlReturn_t> kStatuses = {
      {"success", NVML_SUCCESS},
      {"not_supported", NVML_ERROR_NOT_SUPPORTED},
      {"no_permission", NVML_ERROR_NO_PERMISSION},
      {"insufficient_permissions", NVML_ERROR_NO_PERMISSION},
      {"not_found", NVML_ERROR_NOT_FOUND},
      {"driver_not_loaded", NVML_ERROR_DRIVER_NOT_LOADED},
      {"timeout", NVML_ERROR_TIMEOUT},
      {"function_not_found", NVML_ERROR_FUNCTION_NOT_FOUND},
      {"gpu_is_lost", NVML_ERROR_GPU_IS_LOST},
      {"insufficient_resources", NVML_ERROR_INSUFFICIENT_RESOURCES}};
  const auto found = kStatuses.find(name);
  return found != kStatuses.end() ? found->second : NVML_ERROR_UNKNOWN;
}

// How often this has been asked of the GPU before.
inline unsigned earlier_reads(nvmlDevice_t device, const std::string& what) {
  static std::mutex mutex;
  static std::map<std::pair<nvmlDevice_t, std::string>, unsigned> reads;
  const std::scoped_lock lock(mutex);
  return reads[{device, what}]++;
}

inline std::uint64_t rising(nvmlDevice_t device, const char* counter) {
  return nvml_setting(device, "counted", nlohmann::json::object()).value(counter, 0ULL) +
         (earlier_reads(device, counter) * nvml_setting(device, counter, 0ULL));
}

// The error that the node file gives this call.
inline nvmlReturn_t planted_status(nvmlDevice_t device, const std::string& call) {
  nlohmann::json failures = node().value("nvml", nlohmann::json::object());
  failures.update(nvml_setting(device, "nvml", nlohmann::json::object()));
  for (const auto& [part, failure] : failures.items()) {
    if (call.find(part) == std::string::npos) {
      continue;
    }
    if (failure.is_string()) {
      return nvml_status_called(failure);
    }
    if (earlier_reads(device, call) >= failure.value("after", 0U)) {
      return nvml_status_called(failure.at("error"));
    }
  }
  return NVML_SUCCESS;
}

inline nvmlReturn_t planted_status(
    nvmlDevice_t device, const std::source_location& call = std::source_location::current()) {
  return planted_status(device, call.function_name());
}

// Gives `value`, unless the calling function is to fail.
template <typename Out, typename Value>
nvmlReturn_t answer(nvmlDevice_t device, Out* out, Value value,
                    const std::source_location& call = std::source_location::current()) {
  const nvmlReturn_t status = nvml_setting(device, "minimal", false) ? NVML_ERROR_NOT_SUPPORTED
                                                                     : planted_status(device, call);
  if (status == NVML_SUCCESS) {
    *out = static_cast<Out>(value);
  }
  return status;
}

}  // namespace fabricbench::emulated
