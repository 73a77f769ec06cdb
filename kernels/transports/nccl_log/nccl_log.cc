#include "kernels/transports/nccl_log/nccl_log.h"

#include <string>
#include <string_view>
#include <vector>

#include "common/text.h"

namespace fabricbench {
namespace {

// Empty if the line lacks the marker.
std::string text_after(const std::string& line, std::string_view marker) {
  const size_t found = line.find(marker);
  return found == std::string::npos ? "" : trim(line.substr(found + marker.size()));
}

// The devices that one of these two lines numbers:
//   NET/Socket : Using [0]eth0:10.0.0.1<0> [1]eth1:10.0.1.1<0>
//   NET/IB : Using [0]mlx5_0:1/IB [1]mlx5_1:1/IB [RO]; OOB eth0:10.0.0.1<0>
std::vector<std::string> listed_interfaces(const std::string& line) {
  if (line.find("NET/") == std::string::npos) {
    return {};
  }
  std::vector<std::string> interfaces;
  for (const std::string& word : words(text_after(line, " : Using "))) {
    const size_t start = word.find(']') + 1;
    const size_t end = word.find(':');
    if (word.starts_with('[') && end != std::string::npos) {
      interfaces.push_back(word.substr(start, end - start));
    }
  }
  return interfaces;
}

// A connection's line ends like "[send] via NET/IB/0/GDRDMA/Shared". Sockets never have GPUDirect,
// so their lack of it is not recorded.
void note_gpudirect(const std::string& line, Conditions& conditions) {
  const std::string route = text_after(line, " via NET/");
  if (route.empty() || route.starts_with("Socket")) {
    return;
  }
  if (route.find("GDRDMA") == std::string::npos) {
    conditions["gpudirect"] = "no";
  } else {
    conditions.try_emplace("gpudirect", "yes");
  }
}

}  // namespace

Conditions read_nccl_log(std::istream& log) {
  Conditions conditions;
  const auto keep = [&](const char* condition, const std::string& value) {
    if (!value.empty()) {
      conditions[condition] = value;
    }
  };
  std::string line;
  while (std::getline(log, line)) {
    keep("network", text_after(line, "Using network "));
    keep("plugin", text_after(line, "Loaded net plugin "));
    keep("interface", join(listed_interfaces(line), ","));
    keep("last_warning", text_after(line, "NCCL WARN "));
    note_gpudirect(line, conditions);
  }
  return conditions;
}

}  // namespace fabricbench
