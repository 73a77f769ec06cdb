#include "controller/history/checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "domain/job/param_values.h"

namespace fabricbench {
namespace {

constexpr std::string_view kReadings = "the readings of ";
constexpr std::string_view kCount = "a count of ";
constexpr std::string_view kRail = " rail ";
constexpr std::string_view kUnderLoad = " under load";

// The topology's word goes before that of the ports.
std::optional<double> link_gbit_per_s(const pb::Manifest& manifest, const pb::Task& probe) {
  const pb::Topology& topology = manifest.topology();
  const auto rail = static_cast<int>(probe.rail());
  if (rail < topology.rails_size() && topology.rails(rail).link_gbit_per_s() > 0) {
    return topology.rails(rail).link_gbit_per_s();
  }
  if (topology.link_gbit_per_s() > 0) {
    return topology.link_gbit_per_s();
  }
  std::optional<double> fastest;
  for (const pb::Rank& rank : probe.rank_details()) {
    const auto node = std::ranges::find(manifest.nodes(), rank.node(), &pb::Node::name);
    if (node == manifest.nodes().end()) {
      continue;
    }
    const auto& nics = node->inventory().nics();
    if (const auto nic = std::ranges::find(nics, rank.interface(), &pb::Nic::name);
        nic != nics.end() && nic->has_speed_gbit_per_s()) {
      fastest = std::max(fastest.value_or(0), nic->speed_gbit_per_s());
    }
  }
  return fastest;
}

}  // namespace

std::string task_check(const pb::Task& task) {
  return fmt::format("{} with {}", task.benchmark(), name_of(task.backend()));
}

std::string workload_check(const pb::Task& task, const Params& params) {
  return fmt::format("a run of {}{}{}", task_check(task), params.empty() ? "" : " ",
                     format_params(params));
}

std::string speed_check(const pb::Task& task, const pb::Point& point, const Params& params) {
  return fmt::format("{} {} on {}{}", task_check(task), format_params(params),
                     point.has_device() ? point.device() : "all ranks",
                     point.has_peer_device() ? " to " + point.peer_device() : "");
}

std::string output_check(const pb::Task& task, const pb::Point& point, const Params& params) {
  return "the output of " + speed_check(task, point, params);
}

std::string scaling_check(const pb::Task& task, const Params& params) {
  return fmt::format("the scaling of {} {}", task_check(task),
                     format_params(without_effort(params)));
}

std::string probe_check(const pb::Task& task) {
  return fmt::format("{}{}{}{}", task.benchmark(), kRail, task.rail(),
                     task.under_load() ? kUnderLoad : "");
}

std::string drift_check(const std::string& part, const std::string& benchmark,
                        const std::string& metric) {
  return fmt::format("{} {} of {} against its history", benchmark, metric, part);
}

std::string on_any_rail(const std::string& check) {
  const size_t end = check.find(' ');
  if (end == std::string::npos || check.compare(end, kRail.size(), kRail) != 0) {
    return check;
  }
  return fmt::format("{}{}", check.substr(0, end), is_probe_under_load(check) ? kUnderLoad : "");
}

bool is_probe_under_load(const std::string& check) { return check.ends_with(kUnderLoad); }

std::string telemetry_check(const std::string& part) {
  return fmt::format("{}{}", kReadings, part);
}

std::string gpu_count_check(int count) { return fmt::format("{}{} GPUs or more", kCount, count); }

std::string rail_count_check(size_t count) {
  return fmt::format("{}{} rails or more", kCount, count);
}

bool is_measurement(const std::string& check) {
  return !check.starts_with(kReadings) && !check.starts_with(kCount) && check != kStateCheck;
}

bool share_a_measurement(const Checks& a, const Checks& b) {
  return std::ranges::none_of(a, is_measurement)
             ? std::ranges::none_of(b, is_measurement)
             : std::ranges::any_of(a, [&](const std::string& check) {
                 return is_measurement(check) && b.contains(check);
               });
}

std::string floor_of(const std::string& metric) { return "the minimum for " + metric; }

std::string ceiling_of(const std::string& metric) { return "the maximum for " + metric; }

Params without_effort(const Params& params, const pb::Point& point) {
  Params rest = params;
  rest.erase(figure::kDuration);
  // A collective's size is rounded or grown for its number of ranks.
  rest.erase("size_ranks");
  if (const auto requested = lookup(params, "requested_size_bytes")) {
    rest["size_bytes"] = *requested;
    rest.erase("requested_size_bytes");
  }
  if (point.metrics().count(figure::kTestedBytes) > 0) {
    rest.erase("size_bytes");
    rest.erase("coverage_percent");
  }
  return rest;
}

std::vector<pb::Case> cases_of(const pb::Run& run, const pb::Task& task) {
  const auto& steps = run.manifest().job().steps();
  if (task.step() < 1 || std::cmp_greater(task.step(), steps.size())) {
    return {};
  }
  const auto& variants = steps[static_cast<int>(task.step()) - 1].variants();
  const auto variant = std::ranges::find(variants, task.backend(), &pb::Variant::backend);
  return variant == variants.end() ? std::vector<pb::Case>{} : expand_cases(*variant);
}

Figures probe_settings(const pb::Run& run, const pb::Task& probe) {
  Figures settings = {{figure::kTolerance, probe.controls().tolerance_percent()}};
  std::set<std::string> directions;
  for (const pb::Case& each : cases_of(run, probe)) {
    directions.insert(lookup(each.params(), "direction").value_or(pb::Value()).text());
    const pb::Value size = lookup(each.params(), "size_bytes").value_or(pb::Value());
    double& largest = settings[figure::kMessageSize];
    largest = std::max(largest, static_cast<double>(size.integer()));
  }
  settings[figure::kDirections] = static_cast<double>(directions.size());
  if (const auto speed = link_gbit_per_s(run.manifest(), probe)) {
    settings[figure::kLinkSpeed] = *speed;
  }
  for (const pb::Switch& each : run.manifest().topology().switches()) {
    if (each.has_oversubscription()) {
      double& highest = settings[figure::kOversubscription];
      highest = std::max(highest, each.oversubscription());
    }
  }
  return settings;
}

double blind_readings(const pb::HealthReading& reading) {
  return static_cast<double>(std::ranges::count_if(reading.gaps(), [](const pb::ReadingGap& gap) {
    return gap.kind() != pb::GAP_KIND_NOT_OFFERED;
  }));
}

size_t rails_probed(const pb::Run& run) {
  std::set<std::uint32_t> rails;
  for (const pb::Task& task : run.tasks()) {
    if (task.has_rail()) {
      rails.insert(task.rail());
    }
  }
  return rails.size();
}

}  // namespace fabricbench
