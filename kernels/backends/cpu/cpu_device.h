#pragma once

#include <memory>

#include "common/clock/time_source.h"
#include "kernels/harness/device.h"

namespace fabricbench {

// Works on the process's OpenMP threads. The host's free memory is divided among `sharing_ranks`.
std::unique_ptr<Device> make_cpu_device(std::uint64_t cache_bytes, size_t sharing_ranks,
                                        const TimeSource& time = real_time());

}  // namespace fabricbench
