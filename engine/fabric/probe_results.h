// Reads the figures in the points of a probe, or of an imported run that stands for one.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "common/names.h"

namespace fabricbench {

// Both are 0 if it was not measured.
struct StreamRate {
  // The median of its samples or, if it stalled, their mean.
  double gb_per_s = 0;
  // Over all of its samples, stalls included.
  double mean_gb_per_s = 0;
};

struct ProbeResult {
  // From the task's first node to its second, and back. If only one was measured, both have that.
  StreamRate forward;
  StreamRate reverse;
  std::optional<double> latency_us;
  // A stream stopped at times within its measurement.
  bool stalled = false;
};

// The task must have ended well.
ProbeResult read_probe_result(const pb::Task& task);

// The metric that holds the rate of a probe's points, or of an imported run's.
const char* probe_rate_metric(const pb::Task& task);

// The point of the largest size, where a fault shows most. It stands for an imported run. Null if
// no point has a size.
const pb::Point* largest_point(const pb::Task& task);
std::optional<std::int64_t> largest_size_bytes(const pb::Task& task);

// How fast each end's GPU copied over its own link to its host, with no network involved.
struct HostCopyRates {
  double to_host_gb_per_s = 0;
  double from_host_gb_per_s = 0;
};
// Those of the task's first node and of its second. Nothing unless all four were timed.
std::optional<std::pair<HostCopyRates, HostCopyRates>> read_host_copy_rates(const pb::Task& task);

}  // namespace fabricbench
