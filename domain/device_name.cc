#include "domain/device_name.h"

#include <absl/strings/numbers.h>
#include <fmt/format.h>

namespace fabricbench {
namespace {

std::optional<std::uint32_t> index_after(std::string_view prefix, std::string_view device) {
  std::uint32_t index = 0;
  if (device.starts_with(prefix) &&
      absl::SimpleAtoi(std::string(device.substr(prefix.size())), &index)) {
    return index;
  }
  return std::nullopt;
}

}  // namespace

std::string gpu_name(std::uint32_t index) { return fmt::format("gpu{}", index); }

std::string numa_name(std::uint32_t index) { return fmt::format("numa{}", index); }

std::optional<std::uint32_t> gpu_index(std::string_view device) {
  return index_after("gpu", device);
}

std::optional<std::uint32_t> numa_index(std::string_view device) {
  return index_after("numa", device);
}

std::string describe(const pb::Rank& rank) {
  return fmt::format("rank {} ({}/{})", rank.rank(), rank.node(), rank.device());
}

}  // namespace fabricbench
