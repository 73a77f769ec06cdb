// A libnvidia-ml.so.1 for the emulated node. A counter named in a GPU's traits rises by that much
// between the reading before a task and the one after it. With "minimal", most queries are
// unsupported.
#include <nvml.h>

#include <chrono>
#include <deque>
#include <map>
#include <mutex>

#include "tests/emulated_gpu/node_file.h"

struct nvmlDevice_st {
  int index;
};
struct nvmlEventSet_st {
  std::deque<nvmlEventData_t> events;
};

namespace fabricbench::emulated {
namespace {

constexpr unsigned kLinks = 18;

template <typename Out, typename Value>
nvmlReturn_t answer(Out* out, Value value) {
  *out = static_cast<Out>(value);
  return node().value("minimal", false) ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

nvmlReturn_t answer_text(char* out, const std::string& text) {
  text.copy(out, text.size());
  return NVML_SUCCESS;
}

// How often this counter has been read before.
unsigned earlier_reads(int gpu, const std::string& counter) {
  static std::mutex mutex;
  static std::map<std::pair<int, std::string>, unsigned> reads;
  const std::scoped_lock lock(mutex);
  return reads[{gpu, counter}]++;
}

unsigned rising(nvmlDevice_t device, const char* counter) {
  return earlier_reads(device->index, counter) * trait(device->index, counter, 0U);
}

}  // namespace

extern "C" {

nvmlReturn_t nvmlInit_v2() { return NVML_SUCCESS; }
nvmlReturn_t nvmlShutdown() { return NVML_SUCCESS; }

nvmlReturn_t nvmlSystemGetDriverVersion(char* version, unsigned /*length*/) {
  return answer_text(version, node().value("driver", "580.1"));
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char* wanted, nvmlDevice_t* device) {
  static std::array<nvmlDevice_st, 8> devices = {{{0}, {1}, {2}, {3}, {4}, {5}, {6}, {7}}};
  for (int gpu = 0; gpu < gpu_count(); ++gpu) {
    if (uuid(gpu) == wanted) {
      *device = &devices.at(gpu);
      return NVML_SUCCESS;
    }
  }
  return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned* index) {
  *index = device->index;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetSerial(nvmlDevice_t device, char* serial, unsigned /*length*/) {
  return answer_text(serial, "serial-" + std::to_string(device->index));
}

nvmlReturn_t nvmlDeviceGetVbiosVersion(nvmlDevice_t /*device*/, char* version,
                                       unsigned /*length*/) {
  return answer_text(version, node().value("firmware", "96.00"));
}

nvmlReturn_t nvmlDeviceGetGpuMaxPcieLinkGeneration(nvmlDevice_t /*device*/, unsigned* out) {
  return answer(out, 5);
}
nvmlReturn_t nvmlDeviceGetMaxPcieLinkWidth(nvmlDevice_t /*device*/, unsigned* out) {
  return answer(out, 16);
}

nvmlReturn_t nvmlDeviceGetCurrPcieLinkGeneration(nvmlDevice_t device, unsigned* out) {
  return answer(out, trait(device->index, "pcie_generation", 5));
}

nvmlReturn_t nvmlDeviceGetCurrPcieLinkWidth(nvmlDevice_t device, unsigned* out) {
  return answer(out, trait(device->index, "pcie_width", 16));
}

nvmlReturn_t nvmlDeviceGetPcieReplayCounter(nvmlDevice_t device, unsigned* out) {
  const bool lost =
      trait(device->index, "falls_off", false) && earlier_reads(device->index, "falls_off") > 0;
  return lost ? NVML_ERROR_GPU_IS_LOST : answer(out, rising(device, "pcie_replays"));
}

nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t device, unsigned* out) {
  return answer(out, 1000 * trait(device->index, "power_limit_w", 700));
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t /*device*/, unsigned* out) {
  return answer(out, 600'000);
}

nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t /*device*/, unsigned long long* out) {
  const std::chrono::duration<double, std::milli> now =
      std::chrono::steady_clock::now().time_since_epoch();
  return answer(out, 650 * now.count());
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t /*device*/, nvmlClockType_t type, unsigned* out) {
  return answer(out, type == NVML_CLOCK_SM ? 1500 : 3201);
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t /*sensor*/,
                                      unsigned* out) {
  return answer(out, trait(device->index, "temperature_c", 65));
}

// A healthy GPU under load is at its power cap.
nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device, unsigned long long* out) {
  return answer(out, trait(device->index, "clock_reasons", 0x4));
}

// Full even when idle, as it is just after a task.
nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t* load) {
  return answer(&load->gpu, trait(device->index, "utilization", 100));
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
  memory->total = 141ULL << 30U;
  return memory->version == nvmlMemory_v2
             ? answer(&memory->used, trait(device->index, "used_bytes", 0ULL))
             : NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned* count,
                                                     nvmlProcessInfo_t* /*processes*/) {
  // While that file exists, a tenant has joined our own worker.
  const bool has_tenant = std::ifstream(trait(device->index, "tenant_file", std::string())).good();
  *count = has_tenant ? 2 : trait(device->index, "processes", 0U);
  return *count > 0 ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t type,
                                         nvmlEccCounterType_t /*counter*/,
                                         unsigned long long* out) {
  return answer(out, rising(device, type == NVML_MEMORY_ERROR_TYPE_CORRECTED ? "ecc_corrected"
                                                                             : "ecc_uncorrected"));
}

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned* corrected,
                                       unsigned* uncorrected, unsigned* pending, unsigned* failed) {
  *corrected = *uncorrected = 0;
  *pending = trait(device->index, "remap_pending", 0U);
  return answer(failed, trait(device->index, "remap_failed", 0U));
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link,
                                      nvmlEnableState_t* state) {
  if (link >= kLinks || !node().value("has_nvlink", true)) {
    return NVML_ERROR_NOT_SUPPORTED;
  }
  return answer(state, link >= trait(device->index, "nvlinks_down", 0U) ? NVML_FEATURE_ENABLED
                                                                        : NVML_FEATURE_DISABLED);
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t* fields) {
  for (nvmlFieldValue_t* field = fields; field != fields + count; ++field) {
    const bool crc = field->fieldId == NVML_FI_DEV_NVLINK_ERROR_DL_CRC;
    field->nvmlReturn = crc ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
    field->valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
    field->value.ullVal = crc && field->scopeId == 7 ? rising(device, "nvlink7_crc_errors") : 0;
  }
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t* set) {
  *set = new nvmlEventSet_st;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set) {
  delete set;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types,
                                      nvmlEventSet_t set) {
  if (const auto xid = trait(device->index, "xid", 0U);
      xid != 0 && (types & nvmlEventTypeXidCriticalError) != 0) {
    set->events.push_back({.device = device, .eventType = types, .eventData = xid});
  }
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t* event,
                                 unsigned /*timeout_ms*/) {
  if (set->events.empty()) {
    return NVML_ERROR_TIMEOUT;
  }
  *event = set->events.front();
  set->events.pop_front();
  return NVML_SUCCESS;
}

}  // extern "C"
}  // namespace fabricbench::emulated
