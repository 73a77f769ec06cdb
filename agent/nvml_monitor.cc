#include "agent/nvml_monitor.h"

#include <dlfcn.h>
#include <nvml.h>

#include <algorithm>
#include <array>

#include "common/clock.h"
#include "common/error.h"
#include "common/text.h"
#include "common/units.h"

// The driver's function of this name, with the type that nvml.h gives it.
#define FB_NVML(name) (NvmlFunction<decltype(&(name))>(library_, #name))

namespace fabricbench {
namespace {

constexpr unsigned kMaxNvlinks = 36;
// Field numbers are part of NVML's ABI. These came with Blackwell, and older headers lack them.
constexpr unsigned kNvlinkReceiveErrors = 208;
constexpr unsigned kNvlinkRecoveryEvents = 215;
constexpr unsigned kNvlinkEffectiveErrors = 219;

// Calling one that this driver lacks is an error like any other.
template <typename Pointer>
class NvmlFunction {
 public:
  NvmlFunction(void* library, const char* name)
      : function_(reinterpret_cast<Pointer>(::dlsym(library, name))) {}

  template <typename... Args>
  nvmlReturn_t operator()(Args... args) const {
    return function_ != nullptr ? function_(args...) : NVML_ERROR_FUNCTION_NOT_FOUND;
  }

 private:
  Pointer function_;
};

// The result of a function whose last argument receives it.
template <typename Value, typename Function, typename... Args>
std::optional<Value> ask(const Function& function, Args... args) {
  Value value{};
  return function(args..., &value) == NVML_SUCCESS ? std::optional(value) : std::nullopt;
}

template <typename Function, typename... Args>
std::optional<std::string> ask_text(const Function& function, Args... args) {
  std::array<char, 128> text{};
  return function(args..., text.data(), static_cast<unsigned>(text.size() - 1)) == NVML_SUCCESS
             ? std::optional(printable(text.data()))
             : std::nullopt;
}

using Count = unsigned long long;

class NvmlMonitor final : public GpuMonitor {
 public:
  // The library is never unloaded: it has threads of its own.
  NvmlMonitor() : library_(::dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL)) {
    if (library_ == nullptr) {
      fail(ErrorKind::unavailable, "libnvidia-ml.so.1 cannot be loaded");
    }
    if (const nvmlReturn_t status = FB_NVML(nvmlInit_v2)(); status != NVML_SUCCESS) {
      fail(ErrorKind::unavailable, "NVML does not start (error {})", static_cast<int>(status));
    }
  }

  ~NvmlMonitor() override { FB_NVML(nvmlShutdown)(); }

  std::optional<std::string> driver_version() const override {
    return ask_text(FB_NVML(nvmlSystemGetDriverVersion));
  }

  void describe(pb::Gpu& gpu) const override {
    nvmlDevice_t device = find(gpu);
    if (device == nullptr) {
      return;
    }
    gpu.set_index(ask<unsigned>(FB_NVML(nvmlDeviceGetIndex), device).value_or(gpu.index()));
    if (const auto serial = ask_text(FB_NVML(nvmlDeviceGetSerial), device)) {
      gpu.set_serial(*serial);
    }
    if (const auto firmware = ask_text(FB_NVML(nvmlDeviceGetVbiosVersion), device)) {
      gpu.set_firmware(*firmware);
    }
    // Not nvmlDeviceGetMaxPcieLinkGeneration, which reflects the slot and so hides a slow one.
    if (const auto generation =
            ask<unsigned>(FB_NVML(nvmlDeviceGetGpuMaxPcieLinkGeneration), device)) {
      gpu.set_pcie_max_generation(*generation);
    }
    if (const auto width = ask<unsigned>(FB_NVML(nvmlDeviceGetMaxPcieLinkWidth), device)) {
      gpu.set_pcie_max_width(*width);
    }
    if (const auto limit_mw = ask<unsigned>(FB_NVML(nvmlDeviceGetEnforcedPowerLimit), device)) {
      gpu.set_power_limit_w(*limit_mw / 1e3);
    }
    gpu.set_behind_nvswitch(
        ask<nvmlIntNvLinkDeviceType_t>(FB_NVML(nvmlDeviceGetNvLinkRemoteDeviceType), device, 0U) ==
        NVML_NVLINK_DEVICE_TYPE_SWITCH);
    if (const auto links = nvlink_states(device); !links.empty()) {
      gpu.set_active_nvlinks(static_cast<std::uint32_t>(
          std::ranges::count_if(links, [](const auto& link) { return link.second; })));
    }
  }

  unsigned process_count(const pb::Gpu& gpu) const override {
    nvmlDevice_t device = find(gpu);
    unsigned processes = 0;
    // With no room for them, it only counts.
    const bool any =
        device != nullptr && FB_NVML(nvmlDeviceGetComputeRunningProcesses_v3)(
                                 device, &processes, nullptr) == NVML_ERROR_INSUFFICIENT_SIZE;
    return any ? std::max(1U, processes) : 0;
  }

  std::optional<std::string> other_use(const pb::Gpu& gpu) const override {
    nvmlDevice_t device = find(gpu);
    if (device == nullptr) {
      return std::nullopt;
    }
    if (process_count(gpu) > 0) {
      return "another process is running on it";
    }
    // A container sees no processes but its own. Utilisation alone proves nothing, since it lags
    // behind our own previous task; a live context holds memory too.
    nvmlMemory_v2_t memory{};
    memory.version = nvmlMemory_v2;
    if (FB_NVML(nvmlDeviceGetMemoryInfo_v2)(device, &memory) != NVML_SUCCESS) {
      return std::nullopt;
    }
    const auto load = ask<nvmlUtilization_t>(FB_NVML(nvmlDeviceGetUtilizationRates), device);
    const bool loaded = load && load->gpu > 10 && memory.used > 256 * kMiB;
    if (loaded || memory.used > memory.total / 10) {
      return fmt::format("{} of its memory is in use",
                         format_bytes(static_cast<double>(memory.used)));
    }
    return std::nullopt;
  }

  pb::HealthReading health(const pb::Gpu& gpu) const override {
    pb::HealthReading reading;
    nvmlDevice_t device = nullptr;
    nvmlReturn_t status = FB_NVML(nvmlDeviceGetHandleByUUID)(gpu.uuid().c_str(), &device);
    unsigned replays = 0;
    if (status == NVML_SUCCESS) {
      status = FB_NVML(nvmlDeviceGetPcieReplayCounter)(device, &replays);
    }
    if (status == NVML_ERROR_GPU_IS_LOST) {
      (*reading.mutable_states())["bus"] = "lost";
    } else if (device != nullptr) {
      if (status == NVML_SUCCESS) {
        (*reading.mutable_counters())["pcie_replays"] = replays;
      }
      read_memory_health(device, reading);
      read_nvlink_health(device, reading);
    }
    return reading;
  }

  std::optional<pb::TelemetrySample> sample(const pb::Gpu& gpu) const override {
    nvmlDevice_t device = find(gpu);
    if (device == nullptr) {
      return std::nullopt;
    }
    pb::TelemetrySample sample;
    sample.set_unix_ms(now_unix_ms());
    using Setter = void (pb::TelemetrySample::*)(std::uint32_t);
    const auto keep = [&](Setter set, std::optional<unsigned> value) {
      if (value) {
        (sample.*set)(*value);
      }
    };
    const auto clock = FB_NVML(nvmlDeviceGetClockInfo);
    keep(&pb::TelemetrySample::set_sm_clock_mhz, ask<unsigned>(clock, device, NVML_CLOCK_SM));
    keep(&pb::TelemetrySample::set_memory_clock_mhz, ask<unsigned>(clock, device, NVML_CLOCK_MEM));
    // Spelled out, because newer headers deprecate the function that every driver has.
    using Temperature = nvmlReturn_t (*)(nvmlDevice_t, nvmlTemperatureSensors_t, unsigned*);
    keep(&pb::TelemetrySample::set_temperature_c,
         ask<unsigned>(NvmlFunction<Temperature>(library_, "nvmlDeviceGetTemperature"), device,
                       NVML_TEMPERATURE_GPU));
    keep(&pb::TelemetrySample::set_pcie_generation,
         ask<unsigned>(FB_NVML(nvmlDeviceGetCurrPcieLinkGeneration), device));
    keep(&pb::TelemetrySample::set_pcie_width,
         ask<unsigned>(FB_NVML(nvmlDeviceGetCurrPcieLinkWidth), device));
    if (const auto load = ask<nvmlUtilization_t>(FB_NVML(nvmlDeviceGetUtilizationRates), device)) {
      sample.set_utilization_percent(load->gpu);
    }
    if (const auto power_mw = ask<unsigned>(FB_NVML(nvmlDeviceGetPowerUsage), device)) {
      sample.set_power_w(*power_mw / 1e3);
    }
    if (const auto energy_mj = ask<Count>(FB_NVML(nvmlDeviceGetTotalEnergyConsumption), device)) {
      sample.set_energy_j(static_cast<double>(*energy_mj) / 1e3);
    }
    using Reasons = NvmlFunction<nvmlReturn_t (*)(nvmlDevice_t, Count*)>;
    for (const char* name :
         {"nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons"}) {
      if (const auto reasons = ask<Count>(Reasons(library_, name), device)) {
        sample.set_clock_reasons(*reasons);
        break;
      }
    }
    return sample;
  }

  XidWatch watch_xids(const std::vector<pb::Gpu>& gpus) const override {
    const auto created = ask<nvmlEventSet_t>(FB_NVML(nvmlEventSetCreate));
    if (!created) {
      return GpuMonitor::watch_xids(gpus);
    }
    const std::shared_ptr<std::remove_pointer_t<nvmlEventSet_t>> events(
        *created, [this](nvmlEventSet_t set) { FB_NVML(nvmlEventSetFree)(set); });
    std::map<nvmlDevice_t, std::string> uuids;
    for (const pb::Gpu& gpu : gpus) {
      if (nvmlDevice_t device = find(gpu)) {
        FB_NVML(nvmlDeviceRegisterEvents)(device, Count{nvmlEventTypeXidCriticalError}, *created);
        uuids[device] = gpu.uuid();
      }
    }
    return [this, events, uuids] {
      std::vector<XidEvent> xids;
      nvmlEventData_t event{};
      while (xids.size() < 1000 &&
             FB_NVML(nvmlEventSetWait_v2)(events.get(), &event, 0U) == NVML_SUCCESS) {
        xids.push_back({.gpu_uuid = lookup(uuids, event.device).value_or(""),
                        .code = static_cast<std::uint32_t>(event.eventData)});
      }
      return xids;
    };
  }

 private:
  // Null for a MIG slice, or a GPU that is gone.
  nvmlDevice_t find(const pb::Gpu& gpu) const {
    return ask<nvmlDevice_t>(FB_NVML(nvmlDeviceGetHandleByUUID), gpu.uuid().c_str())
        .value_or(nullptr);
  }

  // Whether each link is up. Empty for a GPU without NVLink.
  std::map<unsigned, bool> nvlink_states(nvmlDevice_t device) const {
    std::map<unsigned, bool> links;
    for (unsigned link = 0; link < kMaxNvlinks; ++link) {
      if (const auto state =
              ask<nvmlEnableState_t>(FB_NVML(nvmlDeviceGetNvLinkState), device, link)) {
        links[link] = *state == NVML_FEATURE_ENABLED;
      }
    }
    return links;
  }

  void read_memory_health(nvmlDevice_t device, pb::HealthReading& reading) const {
    auto& counters = *reading.mutable_counters();
    for (const auto& [name, type] :
         {std::pair("ecc_corrected", NVML_MEMORY_ERROR_TYPE_CORRECTED),
          std::pair("ecc_uncorrected", NVML_MEMORY_ERROR_TYPE_UNCORRECTED)}) {
      if (const auto errors =
              ask<Count>(FB_NVML(nvmlDeviceGetTotalEccErrors), device, type, NVML_VOLATILE_ECC)) {
        counters[name] = *errors;
      }
    }
    unsigned corrected = 0;
    unsigned uncorrected = 0;
    unsigned pending = 0;
    unsigned failed = 0;
    if (FB_NVML(nvmlDeviceGetRemappedRows)(device, &corrected, &uncorrected, &pending, &failed) ==
        NVML_SUCCESS) {
      counters["remapped_rows"] = corrected + uncorrected;
      const char* unless_failed = pending != 0 ? "pending" : "ok";
      (*reading.mutable_states())["row_remap"] = failed != 0 ? "failed" : unless_failed;
    }
  }

  void read_nvlink_health(nvmlDevice_t device, pb::HealthReading& reading) const {
    // A GPU supports either the first three or the last three.
    const std::map<unsigned, const char*> names = {
        {NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY, "replays"},
        {NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY, "recoveries"},
        {NVML_FI_DEV_NVLINK_ERROR_DL_CRC, "crc_errors"},
        {kNvlinkReceiveErrors, "receive_errors"},
        {kNvlinkRecoveryEvents, "recoveries"},
        {kNvlinkEffectiveErrors, "effective_errors"}};
    std::vector<nvmlFieldValue_t> fields;
    for (const auto& [link, up] : nvlink_states(device)) {
      (*reading.mutable_states())[fmt::format("nvlink{}", link)] = up ? "up" : "down";
      for (const auto& [id, name] : names) {
        fields.push_back({.fieldId = id, .scopeId = link});
      }
    }
    if (fields.empty() || FB_NVML(nvmlDeviceGetFieldValues)(device, static_cast<int>(fields.size()),
                                                            fields.data()) != NVML_SUCCESS) {
      return;
    }
    for (const nvmlFieldValue_t& field : fields) {
      if (field.nvmlReturn == NVML_SUCCESS) {
        (*reading.mutable_counters())[fmt::format("nvlink{}_{}", field.scopeId,
                                                  names.at(field.fieldId))] =
            field.valueType == NVML_VALUE_TYPE_UNSIGNED_INT ? field.value.uiVal
                                                            : field.value.ullVal;
      }
    }
  }

  void* library_;
};

}  // namespace

std::unique_ptr<GpuMonitor> open_nvml_monitor() { return std::make_unique<NvmlMonitor>(); }

}  // namespace fabricbench
