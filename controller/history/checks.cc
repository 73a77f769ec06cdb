#include "controller/history/checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "common/host_list.h"
#include "common/names.h"
#include "common/params.h"
#include "controller/analysis/health_gaps.h"
#include "controller/history/readings.h"

namespace fabricbench {
namespace {

constexpr std::string_view kReadings = "the readings of ";
constexpr std::string_view kCount = "a count of ";
constexpr std::string_view kUnderLoad = " under load";

std::string probe_check(const pb::Task& task) {
  return fmt::format("{} rail {}{}", task.benchmark(), task.rail(),
                     task.under_load() ? kUnderLoad : "");
}

std::string task_check(const pb::Task& task) {
  return fmt::format("{} with {}", task.benchmark(), name_of(task.backend()));
}

std::string case_check(const pb::Task& task, const pb::Point& point) {
  return fmt::format("{} {} on {}{}", task_check(task), format_params(point.params()),
                     point.has_device() ? point.device() : "all ranks",
                     point.has_peer_device() ? " to " + point.peer_device() : "");
}

std::string output_check(const pb::Task& task, const pb::Point& point) {
  return "the output of " + case_check(task, point);
}

std::string telemetry_check(const pb::PartTelemetry& part) {
  return fmt::format("{}{}", kReadings, part.part());
}

std::string drift_check(const std::string& part, const std::string& benchmark,
                        const std::string& metric) {
  return fmt::format("{} {} of {} against its history", benchmark, metric, part);
}

// When a GPU falls off the bus, the next one takes its number.
std::string gpu_count_check(int count) { return fmt::format("{}{} GPUs or more", kCount, count); }

// A rail is judged against the others.
std::string rail_count_check(size_t count) {
  return fmt::format("{}{} rails or more", kCount, count);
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

bool concerns(const pb::Finding& finding, const std::string& node, const std::string& device) {
  const std::string name = device_part(node, device).name;
  return finding.part() == name || finding.part().starts_with(name + "-") ||
         finding.part().starts_with(name + "/");
}

void add_checks(const pb::Task& task, const pb::Finding& finding, Checks& checks) {
  if (task.has_rail()) {
    checks.insert(probe_check(task));
    return;
  }
  checks.insert(task_check(task));
  for (const pb::Point& point : task.points()) {
    if (point.has_device() && !concerns(finding, point.node(), point.device())) {
      continue;
    }
    if (point.wrong() > 0) {
      checks.insert(output_check(task, point));
    } else if (!std::ranges::all_of(point.judgements(), &pb::Judgement::met)) {
      checks.insert(case_check(task, point));
    }
  }
}

void add_checks_within_node(const pb::Finding& finding, const pb::Run& run, Checks& checks) {
  const std::string& name = finding.nodes(0);
  for (const pb::Task& task : run.tasks()) {
    for (const pb::PartTelemetry& part : task.telemetry()) {
      if (part.node() == name && concerns(finding, name, part.part())) {
        checks.insert(telemetry_check(part));
      }
    }
  }
  const auto& nodes = run.manifest().nodes();
  if (const auto node = std::ranges::find(nodes, name, &pb::Node::name);
      node != nodes.end() &&
      (finding.kind() == pb::FINDING_KIND_GPU || finding.kind() == pb::FINDING_KIND_GPU_LINK)) {
    checks.insert(gpu_count_check(node->inventory().gpus_size()));
  }
}

// A slow part that was measured with nothing to judge it by has not been cleared.
Checks passed_by(const pb::Task& task) {
  Checks checks = {task_check(task)};
  for (const pb::Point& point : task.points()) {
    if (point.has_wrong() && point.wrong() == 0 && !task.has_rail()) {
      checks.insert(output_check(task, point));
    }
  }
  const auto meets_limits = [](const pb::Point& point) {
    return std::ranges::all_of(point.judgements(), &pb::Judgement::met);
  };
  const auto is_good = [&](const pb::Point& point) {
    return (!point.judgements().empty() || task.under_load()) && meets_limits(point);
  };
  if (task.has_rail()) {
    // A probe is judged by its bandwidth. Its latency has no limit.
    if (std::ranges::any_of(task.points(), is_good) &&
        std::ranges::all_of(task.points(), meets_limits)) {
      checks.insert(probe_check(task));
    }
    return checks;
  }
  for (const pb::Point& point : task.points()) {
    if (is_good(point)) {
      checks.insert(case_check(task, point));
    }
  }
  return checks;
}

// Flows that cross an uplink need not fill it: those of an exhaustive diagnosis form no load.
bool has_crossed(const pb::Run& run, const pb::Fault& fault) {
  const pb::Finding& finding = fault.finding();
  const std::string own = finding.part().substr(0, finding.part().find('/')) + "/";
  const auto is_own = [&](const std::string& uplink) { return uplink.starts_with(own); };
  const bool needs_load = std::ranges::any_of(
      fault.checks(), [](const std::string& check) { return check.ends_with(kUnderLoad); });
  return finding.kind() != pb::FINDING_KIND_UPLINK ||
         std::ranges::any_of(run.fabrics(), [&](const pb::Fabric& fabric) {
           const pb::Coverage& coverage = fabric.coverage();
           return (needs_load ? coverage.uplinks_under_load() : coverage.uplinks()).tested() > 0 &&
                  std::ranges::none_of(coverage.uncrossed_uplinks(), is_own) &&
                  std::ranges::none_of(coverage.untested(), is_own);
         });
}

}  // namespace

Checks checks_behind(const pb::Finding& finding, const pb::Run& run) {
  if (finding.has_drift()) {
    return {drift_check(finding.part(), finding.drift().benchmark(), finding.drift().metric())};
  }
  Checks checks;
  for (const pb::Evidence& evidence : finding.evidence()) {
    if (evidence.has_task() && evidence.task() >= 1 &&
        std::cmp_less_equal(evidence.task(), run.tasks_size())) {
      const pb::Task& task = run.tasks(static_cast<int>(evidence.task()) - 1);
      // A diagnosis also cites good probes of other parts.
      if (finding.nodes_size() != 1 || std::ranges::count(task.nodes(), finding.nodes(0)) > 0) {
        add_checks(task, finding, checks);
      }
    }
  }
  if (finding.kind() == pb::FINDING_KIND_RAIL) {
    checks.insert(rail_count_check(rails_probed(run)));
  } else if (is_within_a_node(part_of(finding)) && finding.kind() != pb::FINDING_KIND_NODE) {
    add_checks_within_node(finding, run, checks);
  }
  return checks;
}

bool share_a_measurement(const Checks& a, const Checks& b) {
  const auto is_measurement = [](const std::string& check) {
    return !check.starts_with(kReadings) && !check.starts_with(kCount);
  };
  return std::ranges::none_of(a, is_measurement)
             ? std::ranges::none_of(b, is_measurement)
             : std::ranges::any_of(a, [&](const std::string& check) {
                 return is_measurement(check) && b.contains(check);
               });
}

void add_steady_series(const pb::Trend& trend, const pb::Run& run, Checks& steady) {
  std::map<std::string, bool> has_drifted;
  for (const pb::Series& series : trend.series()) {
    if (std::to_string(*series.runs().rbegin()) == run.id()) {
      has_drifted[drift_check(trend.part(), series.benchmark(), series.metric())] |=
          series.has_drift();
    }
  }
  for (const auto& [check, drifted] : has_drifted) {
    if (!drifted) {
      steady.insert(check);
    }
  }
}

PassedChecks::PassedChecks(const pb::Run& run, Checks steady)
    : run_(run), everywhere_(std::move(steady)) {
  for (size_t count = rails_probed(run); count > 0; --count) {
    everywhere_.insert(rail_count_check(count));
  }
  for (const pb::Task& task : run.tasks()) {
    if (task.status() != pb::TASK_STATUS_OK) {
      continue;
    }
    const Checks checks = passed_by(task);
    for (const std::string& node : task.nodes()) {
      by_place_[node].insert(checks.begin(), checks.end());
    }
    for (const pb::PartTelemetry& part : task.telemetry()) {
      if (!may_hide_a_fault(part)) {
        by_place_[part.node()].insert(telemetry_check(part));
      }
    }
    if (task.nodes_size() == 2) {
      by_place_[compress_host_list(to_vector(task.nodes()))].insert(checks.begin(), checks.end());
    }
  }
  for (const pb::Node& node : run.manifest().nodes()) {
    if (const auto tested = by_place_.find(node.name()); tested != by_place_.end()) {
      for (int count = 0; count <= node.inventory().gpus_size(); ++count) {
        tested->second.insert(gpu_count_check(count));
      }
    }
  }
}

bool PassedChecks::clears(const pb::Fault& fault) const {
  const pb::Finding& finding = fault.finding();
  if (is_still_suspected(finding)) {
    return false;
  }
  if (finding.kind() == pb::FINDING_KIND_PATH) {
    return passed_all(finding.part(), fault);
  }
  std::vector<std::string> nodes = to_vector(finding.nodes());
  // A rail has no nodes of its own.
  for (int i = 0; finding.nodes().empty() && i < run_.manifest().nodes_size(); ++i) {
    nodes.push_back(run_.manifest().nodes(i).name());
  }
  const auto passed = std::ranges::count_if(
      nodes, [&](const std::string& node) { return passed_all(node, fault); });
  // What only a comparison of nodes shows, a run on one node cannot clear.
  const bool lacks_peers = fault.checks().empty() && run_.manifest().nodes_size() < 2 &&
                           !run_.manifest().job().has_gpus_per_node();
  return 2 * passed > std::ssize(nodes) && !lacks_peers && has_crossed(run_, fault);
}

bool PassedChecks::passed_all(const std::string& place, const pb::Fault& fault) const {
  const auto passed = by_place_.find(place);
  return passed != by_place_.end() &&
         std::ranges::all_of(fault.checks(), [&](const std::string& check) {
           return passed->second.contains(check) || everywhere_.contains(check);
         });
}

bool PassedChecks::is_still_suspected(const pb::Finding& finding) const {
  const auto is_named = [&](const std::string& line) {
    return line.find(finding.part() + " ") != std::string::npos;
  };
  return (finding.has_reproduce() && std::ranges::any_of(run_.unmeasured(), is_named)) ||
         std::ranges::any_of(run_.findings(), [&](const pb::Finding& other) {
           return std::ranges::count(other.alternatives(), finding.part(), &pb::Alternative::part) >
                  0;
         });
}

}  // namespace fabricbench
