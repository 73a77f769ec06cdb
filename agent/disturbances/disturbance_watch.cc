#include "agent/disturbances/disturbance_watch.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <ranges>

#include "agent/workers/task_traits.h"
#include "domain/backend.h"
#include "domain/device_name.h"
#include "domain/inventory_terms.h"
#include "domain/result_keys.h"

namespace fabricbench {
namespace {

// The host is looked at when the phase changes, within these bounds.
constexpr double kShortestStretchS = 0.05;
constexpr double kLongestStretchS = 0.5;
// No counter tells a collective's RDMA traffic from a tenant's, so the ports are listened to for
// this long once the workers are gone.
constexpr double kListenAfterRdmaS = 0.1;
// Losing the CPU before the measurement slows nothing. But a measurement shorter than this is
// judged together with the start-up, since the kernel's counters are too coarse for it alone.
constexpr double kShortestMeasurementS = 1;
// A deadline allows several times what the work needs, so it takes this many times more contention
// to explain a timeout than a slow reading. A lower value would let a busy host excuse a dead link.
constexpr double kContentionToExplainATimeout = 4;

// The GPU's clock timed it, and the host had only to keep a queue of long calls filled.
bool is_timed_by_gpu(const pb::Point& point) {
  return !point.bounded_by().empty() || point.has_peer_device() ||
         point.metrics().count(metric_key::kBusbw) > 0;
}

// Between nodes, a thread of the host drives every transfer.
bool depends_on_host(const pb::TaskSpec& task, const LocalRank& local) {
  const auto& points = local.report.points();
  return runs_on_host(task.backend()) || spans_nodes(task) ||
         (!points.empty() && std::ranges::none_of(points, is_timed_by_gpu));
}

// A process on one GPU does not slow work that stays within another.
bool can_slow(const TenantSign& sign, const pb::TaskSpec& task, const LocalRank& local) {
  const bool uses_host_link = std::ranges::any_of(local.report.points(), [](const auto& point) {
    return is_bounded_by(point, bounded_by::kPcie);
  });
  const bool stays_within_gpu =
      runs_on_gpus(task.backend()) && task.scope() == pb::SCOPE_DEVICE && !uses_host_link;
  return !sign.gpu_uuid || !stays_within_gpu || sign.gpu_uuid == local.rank().gpu_uuid();
}

// Nothing unless the benchmark has counted all that it moved.
std::optional<double> counted_bytes(const LocalRank& local) {
  if (local.rank().status() != pb::TASK_STATUS_OK) {
    return std::nullopt;
  }
  std::optional<double> sum;
  for (const pb::Point& point : local.report.points()) {
    if (const auto bytes = lookup(point.metrics(), metric_key::kTransferredBytes)) {
      sum = sum.value_or(0) + *bytes;
    }
  }
  return sum;
}

// None for a task whose traffic stays within one host.
std::vector<pb::Nic> nics_to_meter(const pb::TaskSpec& task, const pb::Inventory& inventory,
                                   const std::string& node) {
  if (!spans_nodes(task) || task.loopback()) {
    return {};
  }
  return nics_of_task(inventory, pinned_interface(task, node));
}

// The last stretches: all in which a worker measured, and earlier ones if those are too short.
std::span<const Stretch> measured_stretches(std::span<const Stretch> stretches) {
  size_t count = 0;
  double kept_s = 0;
  for (const Stretch& stretch : std::views::reverse(stretches)) {
    if (!stretch.measuring && kept_s >= kShortestMeasurementS) {
      break;
    }
    kept_s += stretch.seconds;
    ++count;
  }
  return stretches.last(count);
}

void add_disturbance(pb::DisturbanceKind kind, const std::string& description, LocalRank& local) {
  pb::Disturbance& disturbance = *local.report.mutable_rank()->add_disturbances();
  disturbance.set_kind(kind);
  disturbance.set_description(description);
}

void add_if_disturbing(pb::DisturbanceKind kind, const Interference& interference,
                       LocalRank& local) {
  if (interference.strength > 0) {
    spdlog::debug("{}: {}: {:.2f} times the threshold", describe(local.rank()),
                  interference.description, interference.strength);
  }
  if (interference.disturbs()) {
    add_disturbance(kind, interference.description, local);
  }
}

}  // namespace

DisturbanceWatch::DisturbanceWatch(const AgentOptions& options, const pb::Inventory& inventory,
                                   Tenants& tenants, const pb::TaskSpec& task, TimeSource& time)
    : task_(task),
      time_(time),
      is_custom_(is_custom_task(task, inventory)),
      cpu_(options.host_root),
      traffic_(options.host_root, nics_to_meter(task, inventory, options.name)) {
  if (!yields_to_tenants(task, options.name)) {
    tenant_log_.emplace(tenants, time);
  }
}

bool DisturbanceWatch::uses_rdma() const {
  return std::ranges::any_of(traffic_.nics(), [](const pb::Nic& nic) { return is_rdma(nic); });
}

void DisturbanceWatch::observe(const std::vector<LocalRank>& ranks) {
  const bool has_moved_on = ranks.front().phase.name() != phase_;
  if (time_.seconds_since(looked_at_) >= (has_moved_on ? kShortestStretchS : kLongestStretchS)) {
    close_stretch(ranks);
  }
}

void DisturbanceWatch::close_stretch(const std::vector<LocalRank>& ranks) {
  Stretch& stretch = stretches_.emplace_back();
  std::vector<pid_t> workers;
  for (const LocalRank& local : ranks) {
    stretch.measuring |= local.phase.started();
    if (local.worker && !local.worker->exited()) {
      workers.push_back(local.worker->pid());
    }
  }
  stretch.ends_case = phase_ != ranks.front().phase.name();
  phase_ = ranks.front().phase.name();
  stretch.traffic = traffic_.take(workers);
  stretch.cpu = cpu_.take();
  stretch.seconds = time_.seconds_since(looked_at_);
  looked_at_ = time_.now();
}

Interference DisturbanceWatch::weigh_cpu(const LocalRank& local) const {
  if (!depends_on_host(task_, local)) {
    return {};
  }
  // A timeout may have come about at any time.
  std::span<const Stretch> stretches = stretches_;
  if (local.rank().status() == pb::TASK_STATUS_OK) {
    stretches = measured_stretches(stretches);
  }
  const bool fills_host =
      runs_on_host(task_.backend()) && task_.scope() == pb::SCOPE_DEVICE && !spans_nodes(task_);
  Interference interference =
      cpu_interference(stretches, fills_host ? CpuDemand::every_core : CpuDemand::some_threads);
  if (local.rank().status() == pb::TASK_STATUS_TIMEOUT) {
    interference.strength /= kContentionToExplainATimeout;
  }
  return interference;
}

Interference DisturbanceWatch::weigh_traffic(const LocalRank& local) const {
  // An operator's program may open and close connections between two looks, or send datagrams.
  OwnTraffic own;
  // So does a probe with a flow plan, but it counts what it sends.
  if (!is_custom_ && (uses_rdma() || task_.has_flow_plan())) {
    own.counted_bytes = counted_bytes(local);
  } else if (!is_custom_) {
    own.over_sockets = true;
  }
  return traffic_interference(stretches_, traffic_.nics(), own);
}

void DisturbanceWatch::finish(std::vector<LocalRank>& ranks) {
  close_stretch(ranks);
  if (uses_rdma() && stretches_.back().traffic) {
    time_.sleep_for(from_seconds(kListenAfterRdmaS));
    stretches_.push_back(
        {.seconds = time_.seconds_since(looked_at_), .traffic = traffic_.take({})});
  }
  std::vector<TenantSign> signs;
  if (tenant_log_) {
    signs = tenant_log_->finish();
  }
  for (LocalRank& local : ranks) {
    if (!local.worker) {
      continue;
    }
    const auto sign = std::ranges::find_if(
        signs, [&](const TenantSign& seen) { return can_slow(seen, task_, local); });
    if (sign != signs.end()) {
      add_disturbance(pb::DISTURBANCE_KIND_TENANT, sign->description, local);
    }
    add_if_disturbing(pb::DISTURBANCE_KIND_TRAFFIC, weigh_traffic(local), local);
    add_if_disturbing(pb::DISTURBANCE_KIND_CPU, weigh_cpu(local), local);
  }
}

}  // namespace fabricbench
