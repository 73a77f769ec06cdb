#pragma once

#include <fmt/format.h>

#include "tests/support/programs.h"

namespace fabricbench {

// Options and variables that put an agent on an emulated GPU node (see tests/emulated_gpu).
struct EmulatedNode {
  std::string options;
  Variables variables;
  // Holds the node's sys, proc and dev.
  fs::path root;
};

inline bool can_emulate_gpus() {
  return fs::exists(build_directory() / "tests/emulated/fabricbench-worker-cuda") &&
         fs::exists(build_directory() / "tests/emulated/libnvidia-ml.so.1");
}
inline constexpr const char* kCannotEmulate =
    "the emulated GPU needs the CUDA toolkit's headers and nvml.h";

// `description` is the node file; "gpus" is added if it lacks one. With "timed_host", the node's
// CPU benchmarks are only timed too (see timed_cpu_main.cc).
inline EmulatedNode emulate_node(const fs::path& root, int gpus,
                                 Json description = Json::object()) {
  if (!description.contains("gpus")) {
    description["gpus"] = std::vector<Json>(gpus, Json::object());
  }
  write_text(root / "node.json", description.dump());
  write_text(root / "dev/nvidiactl", "");
  write_text(root / "dev/kmsg", "");
  write_text(root / "proc/sys/kernel/random/boot_id", root.string());
  const fs::path programs = build_directory() / "tests/emulated";
  const fs::path workers =
      description.value("timed_host", false) ? build_directory() / "tests/timed" : programs;
  return {.options = fmt::format(" --backend auto --worker-dir {} --host-root {}", workers.string(),
                                 root.string()),
          .variables = {{"EMULATED_NODE", root / "node.json"}, {"LD_LIBRARY_PATH", programs}},
          .root = root};
}

}  // namespace fabricbench
