#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include <unordered_map>
#include "common/statistics.h"
#include "common/text.h"
#include "common/units.h"
#include "controller/analysis/accelerators.h"
#include "controller/analysis/causes.h"
#include "controller/analysis/passes.h"

namespace fabricbench {
namespace {

// Hosts run other things, and differ more than GPUs do.
constexpr double kLeastHostTolerance = 0.15;
// A result this many robust deviations from its peers is not their noise.
constexpr double kPeerDeviations = 4;
// However much the peers scatter, the tolerance grows no more than this.
constexpr double kMostToleranceGrowth = 3;
// Boost clocks can take a GPU a little past its datasheet, but not this far.
constexpr double kImpossibleShareOfPeak = 1.2;
constexpr double kUnknownModelMemoryFloor = 0.5;
constexpr double kPcieFloor = 0.55;

struct Standard {
  pb::Reference reference;
  double expected;
  double limit;
  bool higher_is_better;
  std::string basis;
};

// `doubt` is the share by which the measurement may be off; it counts in the part's favour.
pb::Judgement judge(const std::string& metric, double measured, const Standard& standard,
                    double doubt = 0) {
  pb::Judgement judgement;
  judgement.set_metric(metric);
  judgement.set_reference(standard.reference);
  judgement.set_measured(measured);
  judgement.set_expected(standard.expected);
  judgement.set_limit(standard.limit);
  judgement.set_met(standard.higher_is_better ? measured * (1 + doubt) >= standard.limit
                                              : measured * (1 - doubt) <= standard.limit);
  judgement.set_basis(standard.basis);
  return judgement;
}

// ---- Thresholds ----

bool is_covered(const pb::Threshold& threshold, const Params& params) {
  return std::all_of(threshold.where().begin(), threshold.where().end(),
                     [&](const auto& condition) {
                       // A collective rounds its size; a job can only know the size that it asked
                       // for.
                       const auto asked = lookup(params, "requested_" + condition.first);
                       const auto value = asked ? asked : lookup(params, condition.first);
                       return value && same_value(*value, condition.second);
                     });
}

template <typename Judged>
bool apply_threshold(const pb::Threshold& threshold, std::optional<double> value, Judged& judged) {
  if (!value || !is_covered(threshold, judged.params())) {
    return false;
  }
  if (threshold.has_min()) {
    *judged.add_judgements() = judge(
        threshold.metric(), *value,
        {pb::REFERENCE_THRESHOLD, threshold.min(), threshold.min(), true, "the job's minimum"});
  }
  if (threshold.has_max()) {
    *judged.add_judgements() = judge(
        threshold.metric(), *value,
        {pb::REFERENCE_THRESHOLD, threshold.max(), threshold.max(), false, "the job's maximum"});
  }
  return true;
}

void apply_to_task(Analysis& analysis, const pb::Threshold& threshold, pb::Task& task) {
  if (threshold.metric() == "efficiency") {
    return;
  }
  // Every device must be held to it, not just one of the node's.
  std::map<std::string, bool> applied;
  for (pb::Point& point : *task.mutable_points()) {
    applied[point.device()] |=
        apply_threshold(threshold, lookup(point.metrics(), threshold.metric()), point);
  }
  if (std::ranges::any_of(applied, [](const auto& entry) { return !entry.second; })) {
    analysis.unmeasured(
        fmt::format("{}: a threshold could not be checked, since a result has no {}{}",
                    task.benchmark(), threshold.metric(),
                    threshold.where().empty() ? "" : " at " + format_params(threshold.where())));
  }
}

bool has_larger_size(const pb::Run& run, const pb::Task& task) {
  return std::ranges::any_of(run.tasks(), [&](const pb::Task& other) {
    return other.step() == task.step() && other.nodes_size() > 2;
  });
}

// ---- Peers ----

struct Peer {
  pb::Point* point;
  const pb::MetricSpec* metric;
  bool on_host;
  double value;
};

// What must be alike for two results to be compared. Nothing if this one has no peers.
std::optional<std::string> hardware_class(Analysis& analysis, const pb::Task& task,
                                          const pb::Point& point) {
  const bool on_host = task.backend() == pb::BACKEND_CPU;
  if (task.nodes_size() != 1 || task.shared_device() || (on_host && task.shared_host())) {
    return std::nullopt;
  }
  const pb::Inventory& inventory = analysis.inventory(task.nodes(0));
  if (on_host) {
    const auto& conditions = task.rank_details(static_cast<int>(point.rank())).conditions();
    return fmt::format("{} {} {}", inventory.cpu().model(), inventory.cpu().numa_nodes_size(),
                       lookup(conditions, "threads").value_or(""));
  }
  const std::string& device = point.has_device() ? point.device() : task.rank_details(0).device();
  const bool is_whole_node = device == "host" && !inventory.gpus().empty();
  const pb::Gpu* gpu = is_whole_node ? &inventory.gpus(0) : analysis.gpu(task.nodes(0), device);
  if (gpu == nullptr) {
    return std::nullopt;
  }
  // What involves the node's other GPUs depends on how many there are.
  const bool alone = point.has_device() && !is_whole_node && !point.has_peer_group();
  return fmt::format("{} {} {}", gpu->model(), gpu->multiprocessors(),
                     alone ? 1 : inventory.gpus_size());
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

void judge_peer_group(const std::vector<Peer>& peers) {
  std::vector<double> values;
  values.reserve(peers.size());
  for (const Peer& peer : peers) {
    values.push_back(peer.value);
  }
  const pb::MetricSpec& metric = *peers.front().metric;
  const bool higher = metric.higher_is_better();
  const double least =
      std::max(metric.peer_tolerance(), peers.front().on_host ? kLeastHostTolerance : 0);
  // No fault makes a part faster. So of two middle values the better one is the standard, and a
  // half of the group that is slow stands out from the other half.
  std::ranges::sort(values);
  const double expected = values[(values.size() - (higher ? 0 : 1)) / 2];
  // For the same reason, the scatter of healthy parts is read off the better half alone.
  std::vector<double> leads;
  for (const double value : values) {
    if (higher ? value >= expected : value <= expected) {
      leads.push_back(std::abs((value / expected) - 1));
    }
  }
  const double scatter = kPeerDeviations * 1.4826 * median(leads);
  const double tolerance =
      peers.size() == 2 ? 2 * least : std::clamp(scatter, least, kMostToleranceGrowth * least);
  const Standard standard{pb::REFERENCE_PEERS, expected,
                          expected * (higher ? 1 - tolerance : 1 + tolerance), higher,
                          fmt::format("the median of {} identical parts", peers.size())};
  for (const Peer& peer : peers) {
    *peer.point->add_judgements() =
        judge(metric.name(), peer.value, standard,
              std::min(tolerance, doubt_of(*peer.point, metric.name())));
  }
}

// ---- The speed of light ----

std::optional<Standard> peak_standard(double peak, double floor, const std::string& basis) {
  return Standard{pb::REFERENCE_SPEED_OF_LIGHT, peak, peak * floor, true, basis};
}

std::optional<Standard> pcie_standard(const pb::PartTelemetry* telemetry) {
  const PcieLink link = telemetry != nullptr ? best_pcie_link(*telemetry) : PcieLink{};
  const std::map<std::uint32_t, double> lane_gb_per_s = {{1, 0.25},  {2, 0.5},   {3, 0.985},
                                                         {4, 1.969}, {5, 3.938}, {6, 7.563}};
  if (!lane_gb_per_s.contains(link.generation)) {
    return std::nullopt;
  }
  return peak_standard(lane_gb_per_s.at(link.generation) * link.width, kPcieFloor,
                       fmt::format("PCIe {} x{}", link.generation, link.width));
}

std::optional<Standard> speed_of_light(const pb::Gpu& gpu, const std::string& resource,
                                       const pb::PartTelemetry* telemetry) {
  const Accelerator* known = find_accelerator(gpu.model());
  const double peak = known != nullptr ? lookup(known->peaks, resource).value_or(0) : 0;
  const double pin_rate = gpu.memory_pin_rate_gb_per_s();
  // The attributes are exact where a datasheet rounds, unless the two plainly mean different
  // things.
  if (resource == "memory" && pin_rate > 0 &&
      (peak == 0 || std::abs((pin_rate / peak) - 1) < 0.1)) {
    return peak_standard(pin_rate,
                         known != nullptr ? known->floors.at("memory") : kUnknownModelMemoryFloor,
                         "the memory's pin rate");
  }
  // An unknown model may not reach its host over PCIe at all.
  if (resource == "pcie" && known != nullptr) {
    return pcie_standard(telemetry);
  }
  if (peak == 0) {
    return std::nullopt;
  }
  // Without switches, a baseboard divides each GPU's links among three peers.
  if (resource == "nvlink" && !gpu.behind_nvswitch()) {
    return peak_standard(peak / 3, known->floors.at(resource),
                         "a third of the datasheet's nvlink peak");
  }
  const bool is_dtype = resource != "memory" && resource != "nvlink";
  return peak_standard(peak, known->floors.at(is_dtype ? "gemm" : resource),
                       fmt::format("the datasheet's {} peak", resource));
}

void judge_point_by_peak(Analysis& analysis, const pb::Task& task, const pb::Gpu& gpu,
                         pb::Point& point) {
  for (const auto& [metric, resource] : sorted(point.bounded_by())) {
    const auto standard =
        speed_of_light(gpu, resource, telemetry_of(task, point.node(), point.device()));
    const auto value = lookup(point.metrics(), metric);
    if (!standard || !value) {
      continue;
    }
    if (*value <= kImpossibleShareOfPeak * standard->expected) {
      *point.add_judgements() = judge(metric, *value, *standard);
    } else if (resource != "pcie") {  // There it only shows that the link was sampled at idle.
      analysis.unmeasured(
          fmt::format("{} on {}/{}: {} of {} is beyond {} ({}), so it cannot be right",
                      task.benchmark(), point.node(), point.device(), metric, format_number(*value),
                      standard->basis, format_number(standard->expected)));
    }
  }
}

// A switch's uplink or a hypervisor can be narrower than every GPU's own link, by design. So where
// none of a node's GPUs comes near its link, the link is no reference, and none is blamed by it.
void withdraw_unreachable_pcie_peak(Analysis& analysis, pb::Task& task) {
  std::vector<pb::Point*> judged;
  for (pb::Point& point : *task.mutable_points()) {
    if (!point.judgements().empty() && point.judgements().rbegin()->basis().starts_with("PCIe")) {
      judged.push_back(&point);
    }
  }
  if (judged.empty() || std::ranges::any_of(judged, [](const pb::Point* point) {
        return point->judgements().rbegin()->met();
      })) {
    return;
  }
  const pb::Judgement& first = *judged.front()->judgements().rbegin();
  analysis.blame(
      {.kind = pb::FINDING_KIND_CONFIG, .name = task.nodes(0) + "/pcie", .nodes = {task.nodes(0)}},
      {.severity = pb::SEVERITY_INFO,
       .summary = fmt::format("no GPU's host transfers come near its {} link ({} of {} GB/s)",
                              first.basis(), format_number(first.measured()),
                              format_number(first.expected())),
       .action = "Check whether the server is built that way. If not, look at IOMMU, ACS and the "
                 "switches' uplinks.",
       .task = task.id()});
  for (pb::Point* point : judged) {
    point->mutable_judgements()->RemoveLast();
  }
}

}  // namespace

void judge_by_thresholds(Analysis& analysis) {
  pb::Run& run = analysis.run();
  std::map<const pb::Threshold*, std::pair<std::string, bool>> efficiency_applied;
  for (pb::Task& task : *run.mutable_tasks()) {
    for (const pb::Threshold& threshold : analysis.step(task).thresholds()) {
      apply_to_task(analysis, threshold, task);
      if (threshold.metric() != "efficiency") {
        continue;
      }
      auto& [benchmark, applied] = efficiency_applied[&threshold];
      benchmark = task.benchmark();
      // An optional series on too few nodes to scale has nothing to check.
      applied |= analysis.step(task).optional() && !has_larger_size(run, task);
      for (pb::Scaling& entry : *run.mutable_scaling()) {
        // The baseline's own efficiency is 1 by definition, which proves nothing.
        if (entry.task() == task.id() && entry.nodes() > entry.baseline_nodes()) {
          applied |= apply_threshold(threshold, entry.efficiency(), entry);
        }
      }
    }
  }
  for (const auto& [threshold, state] : efficiency_applied) {
    if (!state.second) {
      analysis.unmeasured(state.first +
                          ": the efficiency threshold could not be checked, since it "
                          "matches no result on more nodes than the baseline");
    }
  }
}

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
                                              .on_host = task.backend() == pb::BACKEND_CPU,
                                              .value = *value});
        }
      }
    }
  }
  for (const auto& [key, by_metric] : groups) {
    for (const auto& [metric, peers] : by_metric) {
      if (peers.size() > 1) {
        judge_peer_group(peers);
      }
    }
  }
}

void judge_by_speed_of_light(Analysis& analysis) {
  for (pb::Task& task : *analysis.run().mutable_tasks()) {
    for (pb::Point& point : *task.mutable_points()) {
      const pb::Gpu* gpu = analysis.gpu(point.node(), point.device());
      if (gpu == nullptr || task.shared_device() || point.wrong() > 0) {
        continue;
      }
      if (find_accelerator(gpu->model()) == nullptr) {
        analysis.note(
            gpu->model() +
            " is not in the catalogue, so its peaks are unknown and it is judged by its peers");
      }
      if (!gpu->partitioned()) {
        judge_point_by_peak(analysis, task, *gpu, point);
      }
    }
    withdraw_unreachable_pcie_peak(analysis, task);
  }
}

}  // namespace fabricbench
