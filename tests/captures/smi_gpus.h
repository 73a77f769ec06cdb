// Turns the output of `nvidia-smi -q -x` into the file that describes an emulated node.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "common/files.h"

namespace fabricbench {

// Gives {"driver", "gpus": [...]}, with the keys that tests/emulated_gpu/nvml_node.h lists. A value
// that the capture gives as "N/A" is left out, and the NVML call behind it becomes unsupported.
//
// A capture shows an idle moment and says nothing of NVLink. So clocks and the PCIe generation are
// those that the GPU would rise to under load, and its links are those of its model, all up.
// Throws bad_input.
nlohmann::json parse_smi_gpus(const std::string& xml);

// The same from a file, which is unpacked if its name ends in .xz.
nlohmann::json read_smi_gpus(const fs::path& capture);

}  // namespace fabricbench
