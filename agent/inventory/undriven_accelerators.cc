#include "agent/inventory/undriven_accelerators.h"

#include <fmt/format.h>

#include <optional>
#include <set>

namespace fabricbench {
namespace {

bool is_processing_accelerator(const PciFunction& function) {
  return function.class_code.starts_with("0x12");
}

// AMD numbers its Instinct and Radeon cards in this range. The graphics inside its processors, and
// the ATI chips of old servers' consoles, lie outside it.
bool is_amd_card(const PciFunction& function) {
  if (function.device_id.empty()) {
    return function.class_code.starts_with("0x03") && !function.class_code.starts_with("0x0300");
  }
  return function.class_code.starts_with("0x03") && function.device_id >= "0x6600" &&
         function.device_id < "0x8000";
}

// What is inside an Intel processor sits on the first bus.
bool is_intel_card(const PciFunction& function) {
  return !function.address.starts_with("0000:00:") &&
         (function.class_code.starts_with("0x03") || is_processing_accelerator(function));
}

std::optional<std::string> accelerator_family(const PciFunction& function) {
  // These declare no class that tells them from their makers' NICs and disks.
  static const std::set<std::string> kNeuronIds = {"0x7064", "0x7164", "0x7264", "0x7364",
                                                   "0x7564"};
  static const std::set<std::string> kTpuIds = {"0x0027", "0x0056", "0x005e", "0x0062",
                                                "0x0063", "0x006f", "0x0076"};
  const std::string& vendor = function.vendor;
  if (vendor == "0x1002" && (is_amd_card(function) || is_processing_accelerator(function))) {
    return "AMD GPU";
  }
  if (vendor == "0x8086" && is_intel_card(function)) {
    return "Intel GPU";
  }
  if (vendor == "0x1da3") {
    return "Intel Gaudi";
  }
  if (vendor == "0x1d0f" && kNeuronIds.contains(function.device_id)) {
    return "AWS Trainium or Inferentia";
  }
  if (vendor == "0x1ae0" && kTpuIds.contains(function.device_id)) {
    return "Google TPU";
  }
  // Those of Intel and AMD (0x1022) that remain are the neural units of desktop processors.
  if (is_processing_accelerator(function) && vendor != "0x8086" && vendor != "0x1022") {
    return "accelerator";
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::string> find_undriven_accelerators(const std::vector<PciFunction>& functions) {
  const auto digits = [](const std::string& id) { return id.substr(id.find('x') + 1); };
  std::vector<std::string> names;
  for (const PciFunction& function : functions) {
    if (const auto family = accelerator_family(function)) {
      names.push_back(
          fmt::format("{} ({}:{})", *family, digits(function.vendor), digits(function.device_id)));
    }
  }
  return names;
}

}  // namespace fabricbench
