#include "engine/analysis/readings.h"

#include <algorithm>
#include <map>

#include "domain/backend.h"
#include "domain/params.h"
#include "domain/result_keys.h"
#include "engine/analysis/retests.h"
#include "engine/analysis/standard.h"

namespace fabricbench {
namespace {

// Its slower direction, if the probe had its links to itself.
const pb::Point* slower_direction(const pb::Task& probe) {
  const pb::Point* slower = nullptr;
  for (const pb::Point& point : probe.points()) {
    const auto rate = lookup(point.metrics(), metric_key::kBandwidth);
    if (rate && !probe.under_load() &&
        (slower == nullptr || *rate < slower->metrics().at(metric_key::kBandwidth))) {
      slower = &point;
    }
  }
  return slower;
}

void keep_best_of_nics(const pb::Task& probe, const pb::BenchmarkSpec& benchmark,
                       SettingPool& settings, std::map<std::string, Reading>& best) {
  const pb::Point* point = slower_direction(probe);
  if (point == nullptr) {
    return;
  }
  const double rate = point->metrics().at(metric_key::kBandwidth);
  const bool disturbed = was_disturbed(probe, *point);
  for (const pb::Rank& rank : probe.rank_details()) {
    const Part nic = linked_part(pb::FINDING_KIND_NIC, rank.node(), rank.interface());
    // A quiet probe is worth more than any that was disturbed.
    if (Reading& kept = best[nic.name];
        kept.task == nullptr ||
        std::pair(!disturbed, rate) > std::pair(!kept.disturbed, kept.value)) {
      kept = {.part = nic,
              .benchmark = probe.benchmark(),
              .metric = find_metric(benchmark, metric_key::kBandwidth),
              .setting = settings.share(setting_of(probe, *point)),
              .value = rate,
              .task = &probe,
              .point = point,
              .disturbed = disturbed};
    }
  }
}

std::string model_of(const Reading& reading, const NodesByName& nodes) {
  const auto node =
      reading.part.nodes.empty() ? std::nullopt : lookup(nodes, reading.part.nodes.front());
  if (!node) {
    return "";
  }
  const pb::Inventory& inventory = (*node)->inventory();
  return runs_on_gpus(reading.task->backend()) && !inventory.gpus().empty()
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
    if (first_shown == nullptr && metric.headline()) {
      first_shown = &metric;
    }
  }
  return metrics.empty() && first_shown != nullptr ? std::vector{first_shown} : metrics;
}

std::vector<Reading> readings_of(const pb::Run& run) {
  std::vector<Reading> readings;
  std::map<std::string, Reading> best_by_nic;
  SettingPool settings;
  const Retests retests(run);
  for (const pb::Task& task : run.tasks()) {
    const pb::BenchmarkSpec* benchmark = find_benchmark(run.manifest().catalog(), task.benchmark());
    if (task.status() != pb::TASK_STATUS_OK || benchmark == nullptr || task.has_retest_of()) {
      continue;
    }
    if (task.has_rail()) {
      keep_best_of_nics(task, *benchmark, settings, best_by_nic);
      continue;
    }

    for (const pb::Point& first : task.points()) {
      const auto [source, point] = standing_reading(task, first, retests);
      const SharedSetting setting = settings.share(setting_of(task, first));
      for (const pb::MetricSpec* metric : main_metrics(*benchmark, *point)) {
        readings.push_back({.part = part_behind(task, first),
                            .benchmark = task.benchmark(),
                            .metric = metric,
                            .setting = setting,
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
  std::map<SharedSetting, std::string> words;
  for (Reading& reading : readings) {
    const auto [entry, is_new] = words.try_emplace(reading.setting);
    if (is_new) {
      entry->second = describe(**reading.setting);
    }
    reading.conditions = entry->second;
    reading.model = model_of(reading, nodes);
  }
  return readings;
}

}  // namespace fabricbench
