#include "engine/fabric/probe_results.h"

#include "domain/blame_tuning.h"
#include "domain/flows.h"
#include "domain/result_keys.h"

namespace fabricbench {
namespace {

bool is_forward(const pb::Point& point) {
  return point.params().at(param_key::kDirection).text() == probe_direction::kForward;
}

// A job may sweep several sizes. The best of them stands for the direction.
void read_stream(const pb::Point& point, ProbeResult& result) {
  const auto median = lookup(point.metrics(), metric_key::kBandwidth);
  if (!median || !point.params().contains(param_key::kDirection)) {
    return;
  }
  const double mean = lookup(point.metrics(), metric_key::kMeanBandwidth).value_or(*median);
  const bool stalled = mean < tuning::kStalledMeanShare * *median;
  const StreamRate rate{.gb_per_s = stalled ? mean : *median, .mean_gb_per_s = mean};
  StreamRate& best = is_forward(point) ? result.forward : result.reverse;
  if (rate.gb_per_s > best.gb_per_s) {
    best = rate;
    result.stalled |= stalled;
  }
}

void read_flows(const pb::Point& point, ProbeResult& result) {
  for (const pb::FlowResult& flow : point.flows()) {
    result.has_dead_flow |= is_dead(flow);
    if (is_lossy(flow)) {
      result.loss_percent = std::max(result.loss_percent.value_or(0), loss_percent(flow));
    }
  }
  if (const auto percent = lookup(point.metrics(), metric_key::kSlowFlows)) {
    result.slow_flows_percent = std::max(result.slow_flows_percent.value_or(0), *percent);
  }
}

// A log has one figure for both directions.
ProbeResult read_logged_result(const pb::Task& task) {
  const pb::Point* point = largest_point(task);
  if (point == nullptr) {
    return {};
  }
  const StreamRate rate{.gb_per_s = lookup(point->metrics(), probe_rate_metric(task)).value_or(0)};
  return {.forward = rate, .reverse = rate};
}

}  // namespace

ProbeResult read_probe_result(const pb::Task& task) {
  if (task.has_source()) {
    return read_logged_result(task);
  }
  ProbeResult result;
  for (const pb::Point& point : task.points()) {
    if (const auto latency_us = lookup(point.metrics(), metric_key::kLatency)) {
      result.latency_us = latency_us;
    }
    read_stream(point, result);
    read_flows(point, result);
  }
  if (result.has_dead_flow) {
    result.forward = result.reverse = {};
  }
  // A job may ask for one direction alone.
  if (result.forward.gb_per_s == 0) {
    result.forward = result.reverse;
  } else if (result.reverse.gb_per_s == 0) {
    result.reverse = result.forward;
  }
  return result;
}

const char* probe_rate_metric(const pb::Task& task) {
  return task.has_source() ? metric_key::kBusbw : metric_key::kBandwidth;
}

const pb::Point* largest_point(const pb::Task& task) {
  const pb::Point* largest = nullptr;
  std::int64_t largest_bytes = -1;
  for (const pb::Point& point : task.points()) {
    const auto size = lookup(point.params(), param_key::kSize);
    // A log gives each size twice: out-of-place first, then in-place. The first is kept.
    if (size && size->integer() > largest_bytes) {
      largest = &point;
      largest_bytes = size->integer();
    }
  }
  return largest;
}

std::optional<std::int64_t> largest_size_bytes(const pb::Task& task) {
  const pb::Point* point = largest_point(task);
  if (point == nullptr) {
    return std::nullopt;
  }
  return size_bytes_of(point->params());
}

std::optional<double> host_copy_share(const pb::Task& task, int end) {
  struct HostCopyRates {
    double to_host_gb_per_s = 0;
    double from_host_gb_per_s = 0;
  };
  HostCopyRates first;
  HostCopyRates second;
  bool has_forward = false;
  bool has_reverse = false;
  for (const pb::Point& point : task.points()) {
    // Each end copies in the direction in which the stream crosses its link.
    const auto sender = lookup(point.metrics(), metric_key::kSenderHostBandwidth);
    const auto receiver = lookup(point.metrics(), metric_key::kReceiverHostBandwidth);
    if (!sender || !receiver) {
      continue;
    }
    if (is_forward(point)) {
      has_forward = true;
      first.to_host_gb_per_s = *sender;
      second.from_host_gb_per_s = *receiver;
    } else {
      has_reverse = true;
      second.to_host_gb_per_s = *sender;
      first.from_host_gb_per_s = *receiver;
    }
  }
  if (!has_forward || !has_reverse) {
    return std::nullopt;
  }
  const HostCopyRates& own = end == 0 ? first : second;
  const HostCopyRates& partner = end == 0 ? second : first;
  return std::min(own.to_host_gb_per_s / partner.to_host_gb_per_s,
                  own.from_host_gb_per_s / partner.from_host_gb_per_s);
}

}  // namespace fabricbench
