// The variables that steer OpenMPI.
#pragma once

#include <optional>
#include <string>

#include "agent/workers/worker_setting.h"
#include "common/process/subprocess.h"

namespace fabricbench {

void set_up_mpi(const WorkerSetting& setting, Environment& environment);

// The interfaces that OpenMPI is told to use, comma-separated. Nothing where it chooses by itself.
std::optional<std::string> mpi_interfaces(const WorkerSetting& setting);

}  // namespace fabricbench
