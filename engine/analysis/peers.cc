// Holds each result against those of identical parts.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "common/statistics.h"
#include "engine/analysis/passes.h"
#include "engine/analysis/retests.h"
#include "engine/analysis/standard.h"

namespace fabricbench {
namespace {

// Hosts run other things, and differ more than GPUs do.
constexpr double kLeastHostTolerance = 0.15;
// A result this many robust deviations from its peers is not their noise.
constexpr double kPeerDeviations = 4;
// However much the peers scatter, the tolerance grows no more than this.
constexpr double kMostToleranceGrowth = 3;

struct Peer {
  pb::Point* point;
  const pb::MetricSpec* metric;
  double value;
  bool on_host;
  bool is_retest;
  bool disturbed;
};

// What must be alike for two results to be compared. Nothing if this one has no peers.
std::optional<std::string> hardware_class(Analysis& analysis, const pb::Task& task,
                                          const pb::Point& point) {
  const bool on_host = task.backend() == pb::BACKEND_CPU;
  // The speed of any other group of nodes depends on where in the network they are.
  const bool is_self_contained =
      task.nodes_size() == 1 || analysis.step(task).placement() == pb::PLACEMENT_EACH_NVLINK_DOMAIN;
  if (!is_self_contained || task.shared_device() || (on_host && task.shared_host())) {
    return std::nullopt;
  }
  const pb::Inventory& inventory = analysis.inventory(task.nodes(0));
  if (on_host) {
    const auto& conditions = task.rank_details(static_cast<int>(point.rank())).conditions();
    return fmt::format("{} {} {} {}", inventory.cpu().model(), inventory.cpu().numa_nodes_size(),
                       lookup(conditions, "threads").value_or(""),
                       lookup(conditions, "blas_kernel").value_or(""));
  }
  const std::string& device = point.has_device() ? point.device() : task.rank_details(0).device();
  const bool is_whole_node = device == "host" && !inventory.gpus().empty();
  const pb::Gpu* gpu = is_whole_node ? &inventory.gpus(0) : analysis.gpu(task.nodes(0), device);
  if (gpu == nullptr) {
    return std::nullopt;
  }
  // What involves the node's other GPUs depends on how many there are.
  const bool alone = point.has_device() && !is_whole_node && !point.has_peer_group();
  return fmt::format("{} {} {} {}", gpu->model(), gpu->multiprocessors(),
                     alone ? 1 : inventory.gpus_size(), task.nodes_size());
}

// The half-width of the median's confidence interval, as a share of it.
double doubt_of(const pb::Point& point, const std::string& metric) {
  const auto low = lookup(point.metrics(), "time_ci_low_us");
  const auto high = lookup(point.metrics(), "time_ci_high_us");
  // A sustained rate is a mean over its own samples, which that interval does not describe.
  return low && high && !metric.starts_with("sustained_")
             ? (*high - *low) / 2 / point.metrics().at("time_us")
             : 0;
}

// The readings that set the standard, in rising order: one for each part, and only quiet ones if
// there are enough of those.
std::vector<double> standard_setters(const std::vector<Peer>& peers) {
  std::vector<double> all;
  std::vector<double> quiet;
  for (const Peer& peer : peers) {
    if (!peer.is_retest) {
      all.push_back(peer.value);
    }
    if (!peer.is_retest && !peer.disturbed) {
      quiet.push_back(peer.value);
    }
  }
  std::vector<double>& values = quiet.size() > 1 ? quiet : all;
  std::ranges::sort(values);
  return std::move(values);
}

// No fault makes a part faster, so the scatter of healthy parts is read off the better half alone.
// It is a share of `expected`.
double healthy_scatter(const std::vector<double>& values, double expected, bool higher_is_better) {
  if (expected == 0) {
    return 0;
  }
  std::vector<double> leads;
  for (const double value : values) {
    if (higher_is_better ? value >= expected : value <= expected) {
      leads.push_back(std::abs((value / expected) - 1));
    }
  }
  return kPeerDeviations * deviation_from_distances(leads);
}

void judge_peer_group(const std::vector<Peer>& peers) {
  const std::vector<double> values = standard_setters(peers);
  if (values.size() < 2) {
    return;
  }
  const pb::MetricSpec& metric = *peers.front().metric;
  const bool higher = metric.higher_is_better();
  const double least =
      std::max(metric.peer_tolerance(), peers.front().on_host ? kLeastHostTolerance : 0);
  // Of two middle values the better one is the standard, so that a half of the group that is slow
  // stands out from the other half.
  const double expected = values[(values.size() - (higher ? 0 : 1)) / 2];
  const double tolerance = values.size() == 2
                               ? 2 * least
                               : std::clamp(healthy_scatter(values, expected, higher), least,
                                            kMostToleranceGrowth * least);
  const double margin = tolerance * std::abs(expected);
  const Standard standard{pb::REFERENCE_PEERS, expected,
                          higher ? expected - margin : expected + margin, higher,
                          fmt::format("the median of {} identical parts", values.size())};
  for (const Peer& peer : peers) {
    *peer.point->add_judgements() =
        judge(metric.name(), peer.value, standard,
              std::min(tolerance, doubt_of(*peer.point, metric.name())));
  }
}

}  // namespace

void judge_by_peers(Analysis& analysis) {
  // By step, hardware and conditions; then by metric.
  std::unordered_map<std::string, std::map<std::string_view, std::vector<Peer>>> groups;
  for (pb::Task& task : *analysis.run().mutable_tasks()) {
    const pb::BenchmarkSpec& benchmark = analysis.benchmark(task);
    const pb::Point* described = nullptr;
    std::string params;
    for (pb::Point& point : *task.mutable_points()) {
      const auto hardware = hardware_class(analysis, task, point);
      if (!hardware || point.wrong() > 0 ||
          (point.has_peer_group() && point.peer_group().empty())) {
        continue;
      }
      if (described == nullptr || !same_params(described->params(), point.params())) {
        described = &point;
        params = format_params(point.params());
      }
      auto& by_metric = groups[fmt::format("{} {} {}", task.step(), *hardware,
                                           point.has_peer_group() ? point.peer_group() : params)];
      for (const pb::MetricSpec& metric : benchmark.metrics()) {
        if (const auto value = metric.has_peer_tolerance() ? lookup(point.metrics(), metric.name())
                                                           : std::nullopt) {
          by_metric[metric.name()].push_back({.point = &point,
                                              .metric = &metric,
                                              .value = *value,
                                              .on_host = task.backend() == pb::BACKEND_CPU,
                                              .is_retest = task.has_retest_of(),
                                              .disturbed = disturbed_rank(task, point) != nullptr});
        }
      }
    }
  }
  for (const auto& [key, by_metric] : groups) {
    for (const auto& [metric, peers] : by_metric) {
      judge_peer_group(peers);
    }
  }
}

}  // namespace fabricbench
