#include "engine/fabric/standards.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <numeric>
#include <tuple>

#include <ranges>
#include "common/statistics.h"
#include "common/units.h"

namespace fabricbench {
namespace {

// Readings this close to a level belong to its cluster.
constexpr double kClusterWidth = 0.05;
// Healthy pairs of real clusters differ by 13%. A few that lead the rest by more are the standard.
constexpr double kHealthyLead = 1.18;
// What a further level of switches is taken to leave, where its own figure cannot be trusted.
constexpr double kLongerPathShare = 0.95;
// NCCL gets 92 to 96% of a NIC, and a single pair of GPUs as little as 78%.
constexpr double kLinkFloor = 0.7;
constexpr double kLinkShare = 0.92;
constexpr std::int64_t kLinkFillingBytes = 4 * kMiB;
// One TCP stream is limited by the hosts beyond this.
constexpr double kTcpStreamGbitPerS = 10;
constexpr double kNoiseDeviations = 3.5;
constexpr double kLatencyFactor = 3;
constexpr double kLatencyMarginUs = 10;
// Latency scatters too much to serve as a share, so every late probe gets this one.
constexpr double kLateShare = 0.5;
constexpr int kFlowsPerHint = 6;

// Probes that may be compared but for their length.
struct PathKind {
  std::string_view benchmark;
  std::uint32_t ranks = 0;
  std::int64_t size_bytes = 0;
  double link_gbit_per_s = 0;
  bool rdma = false;
  bool judged = true;

  auto operator<=>(const PathKind&) const = default;
};

PathKind kind_of(const Layout& layout, const Probe& probe, bool imported) {
  const pb::Task& task = *probe.task;
  const RailFacts& rail = layout.rail(probe.rail);
  PathKind kind{.benchmark = task.benchmark(),
                .ranks = task.ranks(),
                .link_gbit_per_s = rail.link_gbit_per_s.value_or(0),
                .rdma = rail.rdma || imported};
  if (!imported) {
    const std::string& network = layout.node(probe.a).inventory().network_id();
    // Loopback is no fabric.
    kind.judged = !task.shared_device() && network != layout.node(probe.b).inventory().network_id();
    return kind;
  }
  const pb::Point* point = largest_point(task);
  kind.size_bytes = point != nullptr ? point->params().at("size_bytes").integer() : 0;
  kind.judged = kind.size_bytes >= static_cast<std::int64_t>(kMiB);
  // Only there is busbw what one NIC carries.
  if (task.ranks() != 2 || kind.size_bytes < static_cast<std::int64_t>(64 * kMiB)) {
    kind.link_gbit_per_s = 0;
  }
  return kind;
}

// Each pair's latest probe, since it is suspects that are repeated. Flows under load serve only
// where there is hardly anything else.
std::vector<const Probe*> representatives(const std::vector<Probe*>& probes) {
  const auto is_alone = [](const Probe* probe) {
    return probe->gb_per_s() > 0 && !probe->task->under_load();
  };
  const bool enough_alone = std::ranges::any_of(probes, is_alone);
  absl::flat_hash_map<FabricPart, size_t> places;
  std::vector<const Probe*> latest;
  for (const Probe* probe : probes) {
    if (probe->gb_per_s() > 0 && (is_alone(probe) || !enough_alone)) {
      const size_t place =
          places.emplace(path_part(probe->a, probe->b, probe->rail), latest.size()).first->second;
      latest.resize(std::max(latest.size(), place + 1));
      latest[place] = probe;
    }
  }
  return latest;
}

std::vector<double> readings_of(const std::vector<const Probe*>& probes) {
  std::vector<double> readings;
  for (const Probe* probe : probes) {
    readings.insert(readings.end(), {probe->forward_gb_per_s, probe->reverse_gb_per_s});
  }
  return readings;
}

// Read off the better half, which no fault reaches. Few readings say little of their scatter.
double tolerance_for(const std::vector<double>& readings, double level, double least) {
  std::vector<double> leads = {0};
  for (const double reading : readings) {
    if (reading > level) {
      leads.push_back((reading / level) - 1);
    }
  }
  const auto count = static_cast<double>(leads.size());
  const double deviation = deviation_from_distances(leads) * count / (count + 10);
  return std::clamp(kNoiseDeviations * deviation, least, std::min(0.9, 3 * least));
}

// Without a topology, short and long paths are mixed. If every rail has many that are a little
// slower than the best, those are the long ones.
double level_of_longer_paths(const std::vector<const Probe*>& probes, double level) {
  std::map<int, int> surplus_by_rail;
  std::vector<const Probe*> longer;
  for (const Probe* probe : probes) {
    const double share = probe->gb_per_s() / level;
    const bool is_longer = share > kLongerPathFloor && share < kLongerPathShare;
    surplus_by_rail[probe->rail] += is_longer ? 3 : -2;
    if (is_longer) {
      longer.push_back(probe);
    }
  }
  const bool many = std::ranges::all_of(surplus_by_rail, [](auto rail) { return rail.second > 0; });
  return many ? median(readings_of(longer)) : level;
}

std::optional<double> usual_latency_us(const std::vector<const Probe*>& probes) {
  std::vector<double> latencies;
  for (const Probe* probe : probes) {
    if (probe->latency_us) {
      latencies.push_back(*probe->latency_us);
    }
  }
  return latencies.empty() ? std::nullopt : std::optional(quantile(latencies, 0.25));
}

// What the link should carry; 0 if that is unknown, or the job's messages are too small to fill it.
double attainable_gb_per_s(const PathKind& kind, const pb::Task& task) {
  const pb::Point* largest = largest_point(task);
  if (largest != nullptr && largest->params().at("size_bytes").integer() < kLinkFillingBytes) {
    return 0;
  }
  return (kind.rdma ? kind.link_gbit_per_s : std::min(kind.link_gbit_per_s, kTcpStreamGbitPerS)) /
         8;
}

// `shorter` is the standard of the next shorter paths, if they have one.
PathStandard find_standard(const PathKind& kind, const std::vector<Probe*>& probes,
                           const PathStandard* shorter, const ProbeRules& rules) {
  PathStandard standard{.basis = "like paths", .tolerance = rules.tolerance};
  const std::vector<const Probe*> sample = representatives(probes);
  if (sample.empty() || !kind.judged) {
    return standard;
  }
  const std::vector<double> readings = readings_of(sample);
  double level = healthy_level(readings);
  standard.tolerance = tolerance_for(readings, level, rules.tolerance);
  standard.latency_us = usual_latency_us(sample);
  if (sample.front()->length == kNone && !rules.imported) {
    level = level_of_longer_paths(sample, level);
  }
  const double link_gb_per_s = attainable_gb_per_s(kind, *sample.front()->task);
  if (shorter != nullptr) {
    standard.tolerance = shorter->tolerance;
    if (level < kLongerPathFloor * *shorter->expected_gb_per_s) {
      level = kLongerPathShare * *shorter->expected_gb_per_s;
      standard.reference = shorter->reference;
      standard.basis = shorter->reference == pb::REFERENCE_PEERS ? "shorter paths" : shorter->basis;
    }
  } else if (level < kLinkFloor * link_gb_per_s) {
    level = kLinkShare * link_gb_per_s;
    standard.reference = pb::REFERENCE_SPEED_OF_LIGHT;
    standard.basis = "the link's speed";
  } else if (sample.size() < 2 && link_gb_per_s == 0) {
    return standard;
  }
  standard.expected_gb_per_s = level;
  standard.shortest_gb_per_s = shorter != nullptr ? shorter->shortest_gb_per_s : level;
  return standard;
}

void grade_probe(const PathStandard& standard, bool rdma, Probe& probe) {
  probe.suspect_below = suspect_share(standard.tolerance);
  probe.fault_below = 1 - standard.tolerance;
  if (probe.broken) {
    probe.share = probe.relative = 0;
  } else if (standard.expected_gb_per_s && probe.gb_per_s() > 0) {
    probe.share = probe.gb_per_s() / *standard.expected_gb_per_s;
    probe.relative = probe.gb_per_s() / standard.shortest_gb_per_s;
  }
  // Over TCP, or behind other traffic, latency is the host's scheduling.
  probe.late = rdma && !probe.task->under_load() && probe.share >= probe.suspect_below &&
               standard.latency_us && probe.latency_us &&
               *probe.latency_us > (kLatencyFactor * *standard.latency_us) + kLatencyMarginUs;
  if (probe.late) {
    probe.share = probe.relative = kLateShare;
  }
  probe.grade = probe.share < probe.suspect_below ? Grade::slow : Grade::good;
}

// Flows share a full link very unevenly, so one that is slow under load proves nothing by itself.
// It is a hint if, on each link that it shared, few others were slow.
void soften_flows_under_load(const Layout& layout, ProbeSet& set) {
  struct Crowd {
    int flows = 0;
    int slow = 0;
  };
  absl::flat_hash_map<std::pair<std::uint32_t, FabricPart>, Crowd> crowds;
  std::vector<FabricPart> links;
  const auto list_links = [&](const Probe& probe) {
    layout.list_parts(probe.a, probe.b, probe.rail, links);
    std::erase_if(links,
                  [](const FabricPart& part) { return part.kind != FabricPartKind::uplink; });

    if (links.empty()) {
      links.push_back(uplink_part(kNone, probe.rail));
    }
    return links;
  };
  const auto is_flow = [](const Probe& probe) { return probe.task->under_load() && !probe.broken; };
  for (const Probe& flow : set.probes | std::views::filter(is_flow)) {
    for (const FabricPart& link : list_links(flow)) {
      Crowd& crowd = crowds[{flow.task->round(), link}];
      ++crowd.flows;
      crowd.slow += flow.is_slow() ? 1 : 0;
    }
  }
  for (Probe& flow : set.probes | std::views::filter(is_flow)) {
    if (flow.is_slow()) {
      const bool stands_out = std::ranges::all_of(list_links(flow), [&](const FabricPart& link) {
        const Crowd& crowd = crowds.at({flow.task->round(), link});
        return crowd.slow <= 1 + (crowd.flows / kFlowsPerHint);
      });
      flow.grade = stands_out ? Grade::hint : Grade::unclear;
    }
  }
}

}  // namespace

const pb::Point* largest_point(const pb::Task& task) {
  const pb::Point* largest = nullptr;
  std::int64_t largest_bytes = -1;
  for (const pb::Point& point : task.points()) {
    const auto size = lookup(point.params(), "size_bytes");
    // Of equal sizes, the first is out of place.
    if (size && size->integer() > largest_bytes) {
      largest = &point;
      largest_bytes = size->integer();
    }
  }
  return largest;
}

double healthy_level(std::vector<double> values) {
  std::ranges::sort(values, std::greater());
  const double leaders = values[values.size() * 3 / 100];
  double level = values[values.size() / 5];
  level = leaders > kHealthyLead * level ? leaders : level;
  for (int pass = 0; pass < 2; ++pass) {
    const auto first =
        std::ranges::lower_bound(values, level * (1 + kClusterWidth), std::greater());
    const auto end = std::ranges::upper_bound(values, level * (1 - kClusterWidth), std::greater());
    level = first[(end - first - 1) / 2];
  }
  return level;
}

void grade_probes(const Layout& layout, ProbeSet& set) {
  std::map<PathKind, std::map<int, std::vector<Probe*>>> classes;
  for (Probe& probe : set.probes) {
    classes[kind_of(layout, probe, set.rules.imported)][probe.length].push_back(&probe);
  }
  for (const auto& [kind, by_length] : classes) {
    std::optional<PathStandard> shorter;
    for (const auto& [length, probes] : by_length) {
      const PathStandard standard =
          find_standard(kind, probes, shorter ? &*shorter : nullptr, set.rules);
      for (Probe* probe : probes) {
        probe->standard = static_cast<int>(set.standards.size());
        grade_probe(standard, kind.rdma, *probe);
      }
      set.standards.push_back(standard);
      if (length != kNone && standard.expected_gb_per_s) {
        shorter = standard;
      }
    }
  }
  soften_flows_under_load(layout, set);
}

}  // namespace fabricbench
