// fabric_probe over verbs or TCP: it follows the task's FlowPlan.
#pragma once

#include "kernels/harness/benchmark.h"

namespace fabricbench {

inline constexpr const char* kMessageBytesMetric = "message_bytes";
inline constexpr double kLatencyShareOfBudget = 0.15;

// As Benchmark::connect_flows.
CaseRunner connect_flow_probe(Context& context);

// How fast a GPU copies over its own link, in the direction in which a stream that it sends, or
// receives, crosses that link. It tells a slow GPU link from a slow NIC.
enum class StreamEnd : std::uint8_t { sender, receiver };
inline constexpr size_t kHostCopyBytes = size_t{64} << 20U;
double host_copy_gb_per_s(Device& device, Bytes on_device, StreamEnd end);

}  // namespace fabricbench
