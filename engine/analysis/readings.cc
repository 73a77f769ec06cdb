#include "engine/analysis/readings.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/text.h"
#include "domain/device_name.h"
#include "domain/inventory_terms.h"
#include "domain/params.h"
#include "engine/analysis/retests.h"
#include "engine/analysis/standard.h"

namespace fabricbench {
namespace {

// Its slower direction, if the probe had its links to itself.
const pb::Point* slower_direction(const pb::Task& probe) {
  const pb::Point* slower = nullptr;
  for (const pb::Point& point : probe.points()) {
    const auto rate = lookup(point.metrics(), "bandwidth_gb_per_s");
    if (rate && !probe.under_load() &&
        (slower == nullptr || *rate < slower->metrics().at("bandwidth_gb_per_s"))) {
      slower = &point;
    }
  }
  return slower;
}

void keep_best_of_nics(const pb::Task& probe, const pb::BenchmarkSpec& benchmark,
                       std::map<std::string, Reading>& best) {
  const pb::Point* point = slower_direction(probe);
  for (int i = 0; point != nullptr && i < probe.rank_details_size(); ++i) {
    const pb::Rank& rank = probe.rank_details(i);
    const std::string name = rank.node() + "/" + rank.interface();
    const double rate = point->metrics().at("bandwidth_gb_per_s");
    const bool disturbed = was_disturbed(probe, *point);
    // A quiet probe is worth more than any that was disturbed.
    if (Reading& kept = best[name];
        kept.task == nullptr ||
        std::pair(!disturbed, rate) > std::pair(!kept.disturbed, kept.value)) {
      kept = {.part = {.kind = pb::FINDING_KIND_NIC, .name = name, .nodes = {rank.node()}},
              .benchmark = probe.benchmark(),
              .metric = find_metric(benchmark, "bandwidth_gb_per_s"),
              .conditions = name_of(probe.backend()),
              .value = rate,
              .task = &probe,
              .point = point,
              .disturbed = disturbed};
    }
  }
}

std::string conditions_of(const pb::Task& task, const pb::Point& point) {
  std::string text = format_params(point.params());
  text += point.has_peer_device() ? " to " + point.peer_device() : "";
  text += point.has_device() || task.ranks() < 2 ? "" : fmt::format(" ranks={}", task.ranks());
  const std::string& algorithm = task.controls().algorithm();
  return trim(algorithm.empty() || algorithm == "auto" ? text : text + " algorithm=" + algorithm);
}

std::string model_of(const Reading& reading, const NodesByName& nodes) {
  const auto node =
      reading.part.nodes.empty() ? std::nullopt : lookup(nodes, reading.part.nodes.front());
  if (!node) {
    return "";
  }
  const pb::Inventory& inventory = (*node)->inventory();
  return reading.task->backend() == pb::BACKEND_CUDA && !inventory.gpus().empty()
             ? inventory.gpus(0).model()
             : inventory.cpu().model();
}

// The reading that stands for a result: if the first was in doubt, the last quiet one.
TaskPoint standing_reading(const pb::Task& task, const pb::Point& first, const Retests& retests) {
  TaskPoint standing{&task, &first};
  if (retests.of(task).empty() || !(falls_short(first) || was_disturbed(task, first) ||
                                    std::ranges::any_of(first.judgements(), is_marginal))) {
    return standing;
  }
  for (const TaskPoint& reading : retests.readings(task, first)) {
    if (!was_disturbed(*reading.task, *reading.point)) {
      standing = reading;
    }
  }
  return standing;
}

}  // namespace

bool was_disturbed(const pb::Task& task, const pb::Point& point) {
  return disturbed_rank(task, point) != nullptr;
}

std::vector<const pb::MetricSpec*> main_metrics(const pb::BenchmarkSpec& benchmark,
                                                const pb::Point& point) {
  std::vector<const pb::MetricSpec*> metrics;
  const pb::MetricSpec* first_shown = nullptr;
  for (const pb::MetricSpec& metric : benchmark.metrics()) {
    if (point.metrics().count(metric.name()) == 0) {
      continue;
    }
    if (metric.has_peer_tolerance() || benchmark.custom()) {
      metrics.push_back(&metric);
    }
    first_shown = first_shown == nullptr && metric.headline() ? &metric : first_shown;
  }
  return metrics.empty() && first_shown != nullptr ? std::vector{first_shown} : metrics;
}

std::vector<Reading> readings_of(const pb::Run& run) {
  std::vector<Reading> readings;
  std::map<std::string, Reading> best_by_nic;
  const Retests retests(run);
  for (const pb::Task& task : run.tasks()) {
    const pb::BenchmarkSpec* benchmark = find_benchmark(run.manifest().catalog(), task.benchmark());
    if (task.status() != pb::TASK_STATUS_OK || benchmark == nullptr || task.has_retest_of()) {
      continue;
    }
    if (task.has_rail()) {
      keep_best_of_nics(task, *benchmark, best_by_nic);
      continue;
    }

    for (const pb::Point& first : task.points()) {
      const auto [source, point] = standing_reading(task, first, retests);
      for (const pb::MetricSpec* metric : main_metrics(*benchmark, *point)) {
        readings.push_back({.part = part_behind(task, first),
                            .benchmark = task.benchmark(),
                            .metric = metric,
                            .conditions = conditions_of(task, first),
                            .value = point->metrics().at(metric->name()),
                            .task = source,
                            .point = point,
                            .disturbed = was_disturbed(*source, *point)});
      }
    }
  }
  for (auto& [name, reading] : best_by_nic) {
    readings.push_back(std::move(reading));
  }
  const NodesByName nodes = nodes_by_name(run.manifest());
  for (Reading& reading : readings) {
    reading.identity = identity_of(reading.part, nodes);
    reading.model = model_of(reading, nodes);
  }
  return readings;
}

NodesByName nodes_by_name(const pb::Manifest& manifest) {
  NodesByName nodes;
  for (const pb::Node& node : manifest.nodes()) {
    nodes[node.name()] = &node;
  }
  return nodes;
}

std::string identity_of(const Part& part, const NodesByName& nodes) {
  const auto node = is_within_a_node(part) ? lookup(nodes, part.nodes.front()) : std::nullopt;
  const pb::Inventory& inventory = node ? (*node)->inventory() : pb::Inventory::default_instance();
  const std::string device = part.name.substr(part.name.find('/') + 1);
  if (const auto gpu = std::ranges::find(inventory.gpus(), device, device_name);
      part.kind == pb::FINDING_KIND_GPU && gpu != inventory.gpus().end() && !gpu->uuid().empty()) {
    return gpu->uuid();
  }
  // An address of zeros, as loopback has, tells no two apart.
  if (const auto nic = std::ranges::find(inventory.nics(), device, &pb::Nic::name);
      part.kind == pb::FINDING_KIND_NIC && nic != inventory.nics().end() &&
      nic->address().find_first_not_of("0:") != std::string::npos) {
    // The ports of one RDMA card share its GUID.
    return nic->address() +
           (is_rdma(*nic) ? device.substr(std::min(device.find(':'), device.size())) : "");
  }
  return name_of(part.kind) + " " + part.name;
}

std::vector<std::string> identities_in(const pb::Node& node) {
  const NodesByName alone = {{node.name(), &node}};
  std::vector<std::string> identities = {identity_of(device_part(node.name(), "host"), alone)};
  for (const pb::NumaNode& numa : node.inventory().cpu().numa_nodes()) {
    identities.push_back(
        identity_of(device_part(node.name(), fmt::format("numa{}", numa.index())), alone));
  }
  for (const pb::Gpu& gpu : node.inventory().gpus()) {
    identities.push_back(identity_of(device_part(node.name(), device_name(gpu)), alone));
  }
  for (const pb::Rail& rail : node.inventory().rails()) {
    identities.push_back(identity_of(
        {pb::FINDING_KIND_NIC, node.name() + "/" + rail.interface(), {node.name()}}, alone));
  }
  return identities;
}

}  // namespace fabricbench
