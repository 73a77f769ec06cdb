#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "agent/workers/worker_setting.h"
#include "common/process/subprocess.h"

namespace fabricbench {

// Whether a variable shapes results and is safe to store. The rest may hold secrets.
bool is_recorded_variable(const std::string& name);

// The agent's own environment, plus what the task needs. A job reaches it only through its choice
// of algorithm; tuning that the operator has set is kept.
Environment worker_environment(const WorkerSetting& setting, std::uint32_t rank,
                               Environment inherited);

// The interfaces that the agent records for a rank, where its transport cannot say afterwards which
// it used. NCCL's log does say.
std::optional<std::string> imposed_interfaces(const WorkerSetting& setting);

}  // namespace fabricbench
