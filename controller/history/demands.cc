#include "controller/history/demands.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/text.h"
#include "controller/history/part_state.h"
#include "engine/analysis/gpu_pairs.h"
#include "engine/analysis/standard.h"

namespace fabricbench {
namespace {

// A figure that is worked out anew in each run may differ by this share and still be the same.
constexpr double kRoundingShare = 1e-6;
// Free memory, and the nodes of a large group that are up, vary a little from run to run.
constexpr double kAlmostAll = 0.95;

void demand_limit(const std::string& check, const pb::Judgement& missed, Demands& demands) {
  const std::string& metric = missed.metric();
  // The peers' limit moves with each run's median, so only the part's own result is held to it.
  const bool is_fixed = missed.reference() != pb::REFERENCE_PEERS;
  if (missed.measured() < missed.limit()) {
    demands.at_least(check, metric, missed.limit());
    if (is_fixed) {
      demands.at_least(check, floor_of(metric), missed.limit());
    }
  } else {
    demands.at_most(check, metric, missed.limit());
    if (is_fixed) {
      demands.at_most(check, ceiling_of(metric), missed.limit());
    }
  }
}

void demand_coverage(const std::string& check, const pb::Point& point, Demands& demands) {
  const auto tested_bytes = lookup(point.metrics(), figure::kTestedBytes);
  if (!tested_bytes) {
    return;
  }
  const auto size = lookup(point.params(), "size_bytes");
  const auto coverage = lookup(point.params(), "coverage_percent");
  if (coverage) {
    demands.at_least(check, figure::kCovered, coverage->number());
  }
  if (size) {
    demands.at_least(check, figure::kTestedBytes, static_cast<double>(size->integer()));
  } else if (!coverage) {
    demands.at_least(check, figure::kTestedBytes, kAlmostAll * *tested_bytes);
  }
}

// Collects the demands that one finding makes.
class DemandGatherer {
 public:
  DemandGatherer(const pb::Finding& finding, const RunIndex& index)
      : finding_(finding), index_(index), run_(index.run()) {}

  Demands gather() {
    std::vector<const pb::Task*> tasks = index_.cited_by(finding_);
    Figures state = state_wanted(index_, finding_);
    if (wants_nvlink_fabric(state) && finding_.kind() != pb::FINDING_KIND_GPU) {
      // Any task would have read that state, so the one that did need not be repeated.
      std::erase_if(tasks, [&](const pb::Task* task) { return !has_a_bad_result(*task); });
    } else if (std::ranges::all_of(finding_.evidence(), &pb::Evidence::has_task)) {
      state.clear();
    }
    for (const pb::Task* task : tasks) {
      if (task->has_rail()) {
        add_probe(*task);
      } else if (!only_adds_weight(*task, tasks)) {
        add_task(*task);
      }
    }
    for (const auto& [check, limit] : lowest_probe_limits_) {
      demands_.at_least(check, figure::kBandwidth, limit);
    }
    for (const auto& [name, value] : state) {
      demands_.at_least(kStateCheck, name, value);
    }
    if (tasks.empty() && !state.empty()) {
      return demands_;
    }
    if (finding_.kind() == pb::FINDING_KIND_RAIL) {
      demands_.add(rail_count_check(rails_probed(run_)));
    } else if (is_within_a_node(part_of(finding_)) && finding_.kind() != pb::FINDING_KIND_NODE) {
      add_conditions_within_node();
    }
    if (demands_.checks().empty() && run_.manifest().job().strict()) {
      demands_.at_least(kStateCheck, kStrictFigure, 1);
    }
    return demands_;
  }

 private:
  bool has_a_bad_result(const pb::Task& task) const {
    return std::ranges::any_of(points_about(finding_, task), [](const pb::Point* point) {
      return point->wrong() > 0 || falls_short(*point);
    });
  }

  // A marginal reading is cited beside the slow one that it confirms, and shows nothing by itself.
  bool only_adds_weight(const pb::Task& task, const std::vector<const pb::Task*>& cited) const {
    const auto first_of = [](const pb::Task& one) {
      return one.has_retest_of() ? one.retest_of() : one.id();
    };
    return !has_a_bad_result(task) && std::ranges::any_of(cited, [&](const pb::Task* other) {
      return first_of(*other) == first_of(task) && has_a_bad_result(*other);
    });
  }

  void add_probe(const pb::Task& probe) {
    const std::string check = probe_check(probe);
    const Figures settings = probe_settings(run_, probe);
    const auto keep = [&](const char* name) {
      if (const auto value = lookup(settings, name)) {
        demands_.at_least(check, name, *value);
      }
    };
    demands_.at_most(check, figure::kTolerance, settings.at(figure::kTolerance));
    keep(figure::kMessageSize);
    keep(figure::kDirections);
    demand_gpudirect(check, probe);
    if (probe.under_load()) {
      shown_by_results_ = true;
      if (const auto declared = lookup(settings, figure::kOversubscription)) {
        demands_.at_most(check, figure::kOversubscription, *declared);
      }
      return;
    }
    for (const pb::Point& point : probe.points()) {
      for (const pb::Judgement& judgement : point.judgements()) {
        shown_by_results_ = shown_by_results_ || !judgement.met();
        if (judgement.reference() == pb::REFERENCE_SPEED_OF_LIGHT) {
          // That limit is more than a healthy link must reach, so the link's speed stands for it.
          keep(figure::kLinkSpeed);
        } else if (judgement.metric() == figure::kBandwidth) {
          // Longer paths have lower limits, and the next diagnosis may choose only those.
          double& lowest = lowest_probe_limits_.try_emplace(check, judgement.limit()).first->second;
          lowest = std::min(lowest, judgement.limit());
        }
      }
    }
  }

  // Where no node has it, lacking it is no finding. That must not pass for a repair.
  void demand_gpudirect(const std::string& check, const pb::Task& probe) {
    const bool lacked_it = std::ranges::any_of(probe.rank_details(), [&](const pb::Rank& rank) {
      return finding_.nodes_size() == 1 && rank.node() == finding_.nodes(0) &&
             lookup(rank.conditions(), "gpudirect") == "no";
    });
    if (lacked_it && part_within_node(finding_) == figure::kGpuDirect) {
      demands_.at_least(check, figure::kGpuDirect, 1);
    }
  }

  void add_task(const pb::Task& task) {
    demands_.add(task_check(task));
    bool is_explained = add_scaling(task);
    for (const pb::Point* point : points_about(finding_, task)) {
      is_explained = add_point(task, *point) || is_explained;
    }
    shown_by_results_ = shown_by_results_ || is_explained;
    if (is_explained) {
      return;
    }
    // A crash, a hang or a health reading showed it, and any of the task's cases may be the cause.
    for (const pb::Case& each : cases_of(run_, task)) {
      const std::string check = workload_check(task, without_effort(each.params()));
      demand_scale(check, task, each.params());
      demand_repeats(check, task, each.params());
    }
  }

  // False if there is nothing wrong with it.
  bool add_point(const pb::Task& task, const pb::Point& point) {
    // Only a comparison with other nodes may show a lost bridge, so the pair must show NVLink
    // itself.
    if (is_cited_for_lack_of_nvlink(point, finding_)) {
      Params mended = without_effort(point.params(), point);
      mended["link"] = text_value("nvlink");
      demands_.add(output_check(task, point, mended));
      return true;
    }
    if (point.wrong() == 0 && !falls_short(point)) {
      return false;
    }
    const Params params = without_effort(point.params(), point);
    const std::string check =
        point.wrong() > 0 ? output_check(task, point, params) : speed_check(task, point, params);
    demand_scale(check, task, point.params());
    demand_coverage(check, point, demands_);
    if (point.wrong() > 0) {
      demand_repeats(check, task, point.params());
      return true;
    }
    for (const pb::Judgement& judgement : point.judgements()) {
      if (!judgement.met()) {
        demand_limit(check, judgement, demands_);
      }
    }
    return true;
  }

  bool add_scaling(const pb::Task& task) {
    bool was_missed = false;
    for (const pb::Scaling& entry : run_.scaling()) {
      for (const pb::Judgement& judgement : entry.judgements()) {
        if (entry.task() == task.id() && !judgement.met()) {
          const std::string check = scaling_check(task, entry.params());
          demand_scale(check, task, {});
          demand_limit(check, judgement, demands_);
          was_missed = true;
        }
      }
    }
    return was_missed;
  }

  // As long, and with as many ranks.
  void demand_scale(const std::string& check, const pb::Task& task, const Params& params) {
    demands_.add(check);
    if (const auto duration = lookup(params, figure::kDuration)) {
      demands_.at_least(check, figure::kDuration, duration->number());
    }
    const pb::BenchmarkSpec* benchmark =
        find_benchmark(run_.manifest().catalog(), task.benchmark());
    if (finding_.nodes_size() == 1 && task.nodes_size() > 1) {
      demands_.at_least(check, figure::kNodes, 2);
    } else if (benchmark != nullptr && benchmark->scope() == pb::SCOPE_COLLECTIVE) {
      demands_.at_least(check, figure::kNodes, std::ceil(kAlmostAll * task.nodes_size()));
      demands_.at_least(check, figure::kRanks, std::ceil(kAlmostAll * task.ranks()));
    }
  }

  // An error that comes seldom needs as many chances to come again.
  void demand_repeats(const std::string& check, const pb::Task& task, const Params& params) {
    if (params.count(figure::kDuration) > 0) {
      return;
    }
    if (task.controls().has_iterations()) {
      demands_.at_least(check, figure::kIterations, task.controls().iterations());
    } else if (task.controls().budget_s() > 0) {
      demands_.at_least(check, figure::kBudget, task.controls().budget_s());
    }
  }

  void add_conditions_within_node() {
    const std::string& name = finding_.nodes(0);
    // A link between two GPUs is named after both.
    const std::string within = part_within_node(finding_);
    const std::string part =
        finding_.kind() == pb::FINDING_KIND_GPU_LINK ? within.substr(0, within.find('-')) : within;
    if (const auto readings = index_.telemetry(name, part); !readings.empty()) {
      demands_.add(telemetry_check(part));
      if (!shown_by_results_) {
        demands_.at_most(telemetry_check(part), figure::kBlindReadings,
                         blind_readings(readings.front()->before()));
      }
    }
    if (const pb::Node* node = index_.node(name);
        node != nullptr && finding_.kind() != pb::FINDING_KIND_NIC) {
      demands_.add(gpu_count_check(node->inventory().gpus_size()));
    }
  }

  const pb::Finding& finding_;
  const RunIndex& index_;
  const pb::Run& run_;
  Demands demands_;
  std::map<std::string, double> lowest_probe_limits_;
  bool shown_by_results_ = false;
};

pb::Strictness make_strictness(const std::pair<std::string, std::string>& key, double limit) {
  pb::Strictness entry;
  entry.set_check(key.first);
  entry.set_metric(key.second);
  if (key.second == figure::kTolerance) {
    entry.set_tolerance_percent(limit);
  } else {
    entry.set_limit(limit);
  }
  return entry;
}

double limit_of(const pb::Strictness& entry) {
  return entry.has_tolerance_percent() ? entry.tolerance_percent() : entry.limit();
}

}  // namespace

Demands::Demands(const pb::Fault& fault) : checks_(fault.checks().begin(), fault.checks().end()) {
  for (const pb::Strictness& entry : fault.strictness()) {
    (entry.higher_is_better() ? floors_ : ceilings_)[{entry.check(), entry.metric()}] =
        limit_of(entry);
  }
}

std::vector<pb::Strictness> Demands::strictness_of(const std::string& check) const {
  std::vector<pb::Strictness> entries;
  // Ceilings first: a tolerance that is too wide is the plainest reason to give for a refusal.
  for (const auto* limits : {&ceilings_, &floors_}) {
    for (auto entry = limits->lower_bound({check, ""});
         entry != limits->end() && entry->first.first == check; ++entry) {
      entries.push_back(make_strictness(entry->first, entry->second));
      entries.back().set_higher_is_better(limits == &floors_);
    }
  }
  return entries;
}

void Demands::store_in(pb::Fault& fault) const {
  fault.mutable_checks()->Assign(checks_.begin(), checks_.end());
  fault.clear_strictness();
  for (const std::string& check : checks_) {
    for (pb::Strictness& entry : strictness_of(check)) {
      *fault.add_strictness() = std::move(entry);
    }
  }
}

void Demands::at_least(const std::string& check, const std::string& figure, double limit) {
  add(check);
  double& kept = floors_.try_emplace({check, figure}, limit).first->second;
  kept = std::max(kept, limit);
}

void Demands::at_most(const std::string& check, const std::string& figure, double limit) {
  add(check);
  double& kept = ceilings_.try_emplace({check, figure}, limit).first->second;
  kept = std::min(kept, limit);
}

void Demands::add(const Demands& other) {
  checks_.insert(other.checks_.begin(), other.checks_.end());
  for (const auto& [key, limit] : other.floors_) {
    at_least(key.first, key.second, limit);
  }
  for (const auto& [key, limit] : other.ceilings_) {
    at_most(key.first, key.second, limit);
  }
}

void Demands::remove(const std::string& check) {
  const auto is_of_check = [&](const auto& entry) { return entry.first.first == check; };
  std::erase_if(floors_, is_of_check);
  std::erase_if(ceilings_, is_of_check);
  checks_.erase(check);
}

Demands demands_behind(const pb::Finding& finding, const RunIndex& run) {
  if (!finding.has_drift()) {
    return DemandGatherer(finding, run).gather();
  }
  Demands demands;
  demands.add(drift_check(finding.part(), finding.drift().benchmark(), finding.drift().metric()));
  return demands;
}

std::optional<std::string> unmet_demand(const std::vector<pb::Strictness>& demands,
                                        const Figures& figures) {
  for (const pb::Strictness& demand : demands) {
    const double limit = limit_of(demand);
    const double slack = kRoundingShare * std::abs(limit);
    const auto value = lookup(figures, demand.metric());
    if (value && (demand.higher_is_better() ? *value >= limit - slack : *value <= limit + slack)) {
      continue;
    }
    return fmt::format("{} is {}, and must be at {} {:.10g}", demand.metric(),
                       value ? fmt::format("{:.10g}", *value) : "absent",
                       demand.higher_is_better() ? "least" : "most", limit);
  }
  return std::nullopt;
}

std::vector<const pb::Point*> points_about(const pb::Finding& finding, const pb::Task& task) {
  const std::string within = part_within_node(finding);
  const std::vector<std::string> devices = split(within.empty() ? "host" : within, "-");
  std::vector<const pb::Point*> points;
  for (const pb::Point& point : task.points()) {
    const auto is_an_end = [&](const std::string& device) {
      return device == point.device() || device == point.peer_device();
    };
    // NODE/gpus stands for all the links of a node.
    const bool is_named =
        std::ranges::all_of(devices, is_an_end) || (within == "gpus" && point.has_peer_device());
    if (!point.has_device() || point.merged() ||
        (is_named && std::ranges::count(finding.nodes(), point.node()) > 0)) {
      points.push_back(&point);
    }
  }
  return points;
}

}  // namespace fabricbench
