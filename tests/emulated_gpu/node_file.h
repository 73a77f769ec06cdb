// The emulated node: the JSON file that EMULATED_NODE names. The CUDA runtime and NVML both read
// it. It has "id", "driver", "verbs", "gpudirect" and "gpus"; each GPU is an object of departures
// from a healthy one.
#pragma once

#include <array>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>
#include <string>

namespace fabricbench::emulated {

inline std::string variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): never set here.
  return value != nullptr ? value : "";
}

inline const nlohmann::json& node() {
  static const auto parsed = nlohmann::json::parse(std::ifstream(variable("EMULATED_NODE")));
  return parsed;
}

inline int gpu_count() { return static_cast<int>(node().at("gpus").size()); }

template <typename Value>
Value trait(int gpu, const char* name, Value healthy) {
  return node().at("gpus").at(gpu).value(name, std::move(healthy));
}

// Zeros but for the last two bytes, which are the node's id and the GPU's index.
inline std::string uuid(int gpu) {
  std::array<char, 48> text{};
  static_cast<void>(std::snprintf(text.data(), text.size(),
                                  "GPU-00000000-0000-0000-0000-00000000%02x%02x",
                                  node().value("id", 0), gpu));
  return text.data();
}

}  // namespace fabricbench::emulated
