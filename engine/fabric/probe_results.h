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

  // Only verbs and TCP tell these. A sweep's rates are those of its worst label.
  bool has_dead_flow = false;
  // Of the worst flow, if one was lossy.
  std::optional<double> loss_percent;
  // Of a sweep, in the worse direction.
  std::optional<double> slow_flows_percent;
};

// The task must have ended well.
ProbeResult read_probe_result(const pb::Task& task);

// The metric that holds the rate of a probe's points, or of an imported run's.
const char* probe_rate_metric(const pb::Task& task);

// The point of the largest size, where a fault shows most. It stands for an imported run. Null if
// no point has a size.
const pb::Point* largest_point(const pb::Task& task);
std::optional<std::int64_t> largest_size_bytes(const pb::Task& task);

// How fast the GPU of one end, 0 or 1, copied to and from its host, over how fast the other end's
// did. It is the worse of the two directions. Nothing unless all four were timed.
std::optional<double> host_copy_share(const pb::Task& task, int end);

}  // namespace fabricbench
