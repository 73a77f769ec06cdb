#include "tests/captures/smi_gpus.h"

#include <algorithm>
#include <pugixml.hpp>

#include "common/error.h"
#include "common/text.h"
#include "common/units.h"
#include "tests/support/programs.h"

namespace fabricbench {
namespace {

// The text at the first of `paths` that has any. Drivers have renamed some elements.
std::optional<std::string> smi_text(pugi::xml_node from, std::initializer_list<const char*> paths) {
  for (const char* path : paths) {
    std::string text = trim(from.first_element_by_path(path).text().get());
    if (!text.empty() && text != "N/A") {
      return text;
    }
  }
  return std::nullopt;
}

// The whole part of "700.00 W", "16x" or "81559 MiB".
std::optional<std::uint64_t> smi_number(pugi::xml_node from,
                                        std::initializer_list<const char*> paths) {
  const std::string text = smi_text(from, paths).value_or("");
  return to_count(text.substr(0, text.find_first_not_of("0123456789")));
}

// "In Progress" becomes "in_progress".
std::string smi_name(const std::string& text) { return join(words(to_lower(text)), "_"); }

// Stores the value, or else makes the NVML call that would give it unsupported.
template <typename Value>
void keep_or_refuse(Json& gpu, const char* pointer, const std::optional<Value>& value,
                    const char* call) {
  if (value) {
    gpu[Json::json_pointer(pointer)] = *value;
  } else {
    gpu["nvml"][call] = "not_supported";
  }
}

void add_smi_identity(pugi::xml_node from, Json& gpu) {
  const auto model = smi_text(from, {"product_name"});
  const std::string address = to_lower(smi_text(from, {"pci/pci_bus_id"}).value_or(""));
  // nvidia-smi gives the domain eight digits, and sysfs four.
  constexpr size_t kSysfsAddressLength = std::string_view("0000:9b:00.0").size();
  if (!model || address.size() < kSysfsAddressLength) {
    fail(ErrorKind::bad_input, "a GPU of the capture has no product_name or pci_bus_id");
  }
  gpu["model"] = *model;
  gpu["pci_address"] = address.substr(address.size() - kSysfsAddressLength);
  gpu["c2c"] = smi_text(from, {"c2c_mode"}) == "Enabled";
  keep_or_refuse(gpu, "/serial", smi_text(from, {"serial"}), "GetSerial");
  keep_or_refuse(gpu, "/firmware", smi_text(from, {"vbios_version"}), "GetVbiosVersion");
}

void add_smi_pcie(pugi::xml_node from, Json& gpu) {
  const pugi::xml_node link = from.first_element_by_path("pci/pci_gpu_link_info");
  // Only in its fastest state does a GPU keep its link at full speed.
  const bool awake = smi_text(from, {"performance_state"}) == "P0";
  keep_or_refuse(gpu, "/pcie_generation",
                 smi_number(link, {awake ? "pcie_gen/current_link_gen" : "pcie_gen/max_link_gen"}),
                 "GetCurrPcieLinkGeneration");
  keep_or_refuse(gpu, "/pcie_width", smi_number(link, {"link_widths/current_link_width"}),
                 "GetCurrPcieLinkWidth");
  keep_or_refuse(gpu, "/pcie_max_generation", smi_number(link, {"pcie_gen/max_device_link_gen"}),
                 "GetGpuMaxPcieLinkGeneration");
  keep_or_refuse(gpu, "/pcie_max_width", smi_number(link, {"link_widths/max_link_width"}),
                 "GetMaxPcieLinkWidth");
  keep_or_refuse(gpu, "/counted/pcie_replays", smi_number(from, {"pci/replay_counter"}),
                 "GetPcieReplayCounter");
}

// The sum of the volatile ECC counts whose names contain `kind`.
std::optional<std::uint64_t> smi_ecc_errors(pugi::xml_node from, const std::string& kind) {
  std::optional<std::uint64_t> total;
  for (const pugi::xml_node count : from.first_element_by_path("ecc_errors/volatile")) {
    const auto errors = smi_number(count, {"."});
    if (errors && std::string_view(count.name()).find(kind) != std::string_view::npos) {
      total = total.value_or(0) + *errors;
    }
  }
  return total;
}

void add_smi_memory(pugi::xml_node from, Json& gpu) {
  if (const auto total_mib = smi_number(from, {"fb_memory_usage/total"})) {
    gpu["memory_bytes"] = *total_mib * kMiB;
    gpu["used_bytes"] = smi_number(from, {"fb_memory_usage/used"}).value_or(0) * kMiB;
  } else {
    gpu["nvml"]["GetMemoryInfo"] = "not_supported";
  }
  const auto ecc = smi_text(from, {"ecc_mode/current_ecc"});
  keep_or_refuse(gpu, "/ecc_enabled", ecc ? std::optional(ecc == "Enabled") : std::nullopt,
                 "GetEccMode");
  keep_or_refuse(gpu, "/counted/ecc_corrected", smi_ecc_errors(from, "_correctable"),
                 "GetTotalEccErrors");
  keep_or_refuse(gpu, "/counted/ecc_uncorrected", smi_ecc_errors(from, "_uncorrectable"),
                 "GetTotalEccErrors");
  const pugi::xml_node rows = from.child("remapped_rows");
  keep_or_refuse(gpu, "/rows_corrected", smi_number(rows, {"remapped_row_corr"}),
                 "GetRemappedRows");
  keep_or_refuse(gpu, "/rows_uncorrected", smi_number(rows, {"remapped_row_unc"}),
                 "GetRemappedRows");
  gpu["remap_pending"] = static_cast<int>(smi_text(rows, {"remapped_row_pending"}) == "Yes");
  gpu["remap_failed"] = static_cast<int>(smi_text(rows, {"remapped_row_failure"}) == "Yes");
}

std::optional<std::uint64_t> smi_clock_reasons(pugi::xml_node from) {
  const std::map<std::string, std::uint64_t> bits = {{"applications_clocks_setting", 0x2},
                                                     {"hw_slowdown", 0x8},
                                                     {"sw_thermal_slowdown", 0x20},
                                                     {"hw_thermal_slowdown", 0x40},
                                                     {"hw_power_brake_slowdown", 0x80}};
  // A GPU under load is at its power cap.
  constexpr std::uint64_t kPowerCap = 0x4;
  std::optional<std::uint64_t> mask;
  for (const auto& [name, bit] : bits) {
    const std::string event = "clocks_event_reasons/clocks_event_reason_" + name;
    const std::string throttle = "clocks_throttle_reasons/clocks_throttle_reason_" + name;
    if (const auto state = smi_text(from, {event.c_str(), throttle.c_str()})) {
      mask = mask.value_or(kPowerCap) | (state == "Active" ? bit : 0);
    }
  }
  return mask;
}

void add_smi_activity(pugi::xml_node from, Json& gpu) {
  keep_or_refuse(
      gpu, "/power_limit_w",
      smi_number(from, {"gpu_power_readings/current_power_limit", "power_readings/power_limit"}),
      "GetEnforcedPowerLimit");
  keep_or_refuse(gpu, "/temperature_c", smi_number(from, {"temperature/gpu_temp"}),
                 "GetTemperature");
  keep_or_refuse(gpu, "/sm_clock_mhz", smi_number(from, {"max_clocks/sm_clock"}), "GetClockInfo");
  keep_or_refuse(gpu, "/memory_clock_mhz", smi_number(from, {"max_clocks/mem_clock"}),
                 "GetClockInfo");
  keep_or_refuse(gpu, "/idle_utilization", smi_number(from, {"utilization/gpu_util"}),
                 "GetUtilizationRates");
  keep_or_refuse(gpu, "/clock_reasons", smi_clock_reasons(from), "GetCurrentClocksEventReasons");
  // A process that only draws, such as Xorg, is of type G.
  const auto processes = from.child("processes").children("process_info");
  gpu["processes"] = std::count_if(processes.begin(), processes.end(), [](pugi::xml_node process) {
    return smi_text(process, {"type"}) != "G";
  });
  if (const auto action = smi_text(from, {"gpu_recovery_action"})) {
    gpu["recovery_action"] = smi_name(*action);
  }
}

void add_smi_fabric(pugi::xml_node from, Json& gpu) {
  const pugi::xml_node captured = from.child("fabric");
  if (smi_name(smi_text(captured, {"state"}).value_or("Not Supported")) == "not_supported") {
    return;
  }
  Json& fabric = gpu["fabric"];
  for (const char* key : {"state", "status"}) {
    if (const auto text = smi_text(captured, {key})) {
      fabric[key] = smi_name(*text);
    }
  }
  fabric["clique"] = smi_number(captured, {"cliqueId"}).value_or(0);
  fabric["cluster_uuid"] = smi_text(captured, {"clusterUuid"}).value_or("");
  for (const pugi::xml_node flag : captured.child("health")) {
    if (const auto text = smi_text(flag, {"."})) {
      fabric["health"][flag.name()] = smi_name(*text);
    }
  }
}

void add_smi_nvlinks(pugi::xml_node from, Json& gpu) {
  const std::string model = gpu["model"];
  const auto is_named = [&](const char* part) { return model.find(part) != std::string::npos; };
  const auto architecture = smi_text(from, {"product_architecture"});
  const bool on_baseboard = gpu.contains("fabric") || is_named("SXM") || is_named("H100 80GB") ||
                            model.ends_with(" H200");
  const std::map<std::string, int> links_by_architecture = {{"Volta", 6}, {"Ampere", 12}};
  const auto older = links_by_architecture.find(architecture.value_or(""));
  const int links = older != links_by_architecture.end() ? older->second : 18;
  gpu["nvlinks"] = gpu["active_nvlinks"] = on_baseboard ? links : 0;
  gpu["nvlink_errors"] = architecture == "Blackwell" ? "blackwell" : "hopper";
  if (gpu.contains("fabric")) {
    gpu["nvlink_peer"] = "switch";
  }
}

}  // namespace

Json parse_smi_gpus(const std::string& xml) {
  pugi::xml_document document;
  if (const pugi::xml_parse_result parsed = document.load_string(xml.c_str()); !parsed) {
    fail(ErrorKind::bad_input, "the capture is not XML: {}", parsed.description());
  }
  const pugi::xml_node log = document.child("nvidia_smi_log");
  const auto driver = smi_text(log, {"driver_version"});
  if (!driver) {
    fail(ErrorKind::bad_input, "the capture is not the output of nvidia-smi -q -x");
  }
  Json gpus = Json::array();
  for (const pugi::xml_node from : log.children("gpu")) {
    Json gpu = Json::object();
    add_smi_identity(from, gpu);
    add_smi_pcie(from, gpu);
    add_smi_memory(from, gpu);
    add_smi_activity(from, gpu);
    add_smi_fabric(from, gpu);
    add_smi_nvlinks(from, gpu);
    gpus.push_back(gpu);
  }
  return {{"driver", *driver}, {"gpus", gpus}};
}

Json read_smi_gpus(const fs::path& capture) {
  if (capture.extension() != ".xz") {
    return parse_smi_gpus(read_file(capture, 64 * kMiB));
  }
  const TemporaryDirectory scratch(fs::temp_directory_path());
  const Finished xz = Process({"xz", "-dc", capture.string()}, {}, scratch.path() / "xz").wait();
  if (xz.exit_code != 0) {
    fail(ErrorKind::bad_input, "{} cannot be unpacked: {}", capture.string(), xz.err);
  }
  return parse_smi_gpus(xz.out);
}

}  // namespace fabricbench
