// The names of what a rank runs on within its node: gpu3, numa0 or host. They appear in ranks,
// points, telemetry and findings, and are part of the result format.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/names.h"

namespace fabricbench {

inline constexpr const char* kHostDevice = "host";

std::string gpu_name(std::uint32_t index);
std::string numa_name(std::uint32_t index);
inline std::string device_name(const pb::Gpu& gpu) { return gpu_name(gpu.index()); }

// Each gives nothing for the name of another kind of device.
std::optional<std::uint32_t> gpu_index(std::string_view device);
std::optional<std::uint32_t> numa_index(std::string_view device);

// "rank 3 (n2/gpu1)".
std::string describe(const pb::Rank& rank);

}  // namespace fabricbench
