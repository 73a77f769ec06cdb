#include "engine/fabric/library_checks.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <set>

#include "domain/backend.h"
#include "engine/fabric/excuses.h"
#include "engine/fabric/healthy_level.h"
#include "engine/fabric/unusable_ends.h"

namespace fabricbench {
namespace {

// For each rail: one for all ports, one for those that were left over or poor, and one to confirm.
constexpr size_t kCheckRounds = 3;
// A port under this share of its rail's rate has a fault of its own, and would hide its partner's.
constexpr double kHealthyPortShare = 0.85;

std::array<size_t, 2> ports_of_task(const FabricMap& map, const pb::Task& task) {
  const auto rail = static_cast<int>(task.rail());
  return {map.port_index(map.find_node(task.nodes(0)), rail),
          map.port_index(map.find_node(task.nodes(1)), rail)};
}

bool is_on_map(const FabricMap& map, const pb::Task& task) {
  return task.nodes_size() == 2 && map.find_node(task.nodes(0)) != kNone &&
         map.find_node(task.nodes(1)) != kNone && std::cmp_less(task.rail(), map.rail_count());
}

double slower_gb_per_s(const pb::Task& task) {
  if (task.status() != pb::TASK_STATUS_OK) {
    return 0;
  }
  const ProbeResult result = read_probe_result(task);
  return std::min(result.forward.gb_per_s, result.reverse.gb_per_s);
}

void read_direct_rates(const FabricMap& map, const DiagnosisScope& scope,
                       std::vector<LibraryRecord>& records) {
  for (const pb::Task* task : scope.tasks) {
    if (!is_on_map(map, *task)) {
      continue;
    }
    double gb_per_s = slower_gb_per_s(*task);
    if (task->controls().transport() == pb::PROBE_TRANSPORT_TCP) {
      gb_per_s = std::min(gb_per_s, tuning::kHostLimitedGbitPerS / 8);
    }
    for (const size_t port : ports_of_task(map, *task)) {
      records[port].direct_gb_per_s = std::max(records[port].direct_gb_per_s, gb_per_s);
    }
  }
  for (int rail = 0; rail < map.rail_count(); ++rail) {
    std::vector<double> rates;
    rates.reserve(map.node_count());
    for (int node = 0; node < map.node_count(); ++node) {
      rates.push_back(records[map.port_index(node, rail)].direct_gb_per_s);
    }
    const double least = kHealthyPortShare * healthy_level(rates);
    for (int node = 0; node < map.node_count(); ++node) {
      double& own = records[map.port_index(node, rail)].direct_gb_per_s;
      own = own < least ? 0 : own;
    }
  }
}

class CheckRound {
 public:
  CheckRound(const FabricMap& map, std::vector<LibraryRecord> records, const RoundSetting& setting)
      : map_(map), setting_(setting), records_(std::move(records)), is_taken_(map.port_count()) {}

  // Nodes that are still open pair off, unless one has been poor: that needs a good partner.
  void pair_off(const std::vector<int>& nodes, const std::vector<int>& partners, int rail) {
    for (const int node : nodes) {
      if (!is_free(node, rail) || !is_open(node, rail)) {
        continue;
      }
      const LibraryRecord& own = record(node, rail);
      std::optional<std::pair<int, int>> best;
      for (const int other : partners) {
        if (other == node || !is_free(other, rail) ||
            std::ranges::count(own.poor_partners, map_.port_index(other, rail)) > 0) {
          continue;
        }
        const LibraryRecord& partner = record(other, rail);
        const bool fits = own.poor_checks.empty() ? !partner.was_good && partner.poor_checks.empty()
                                                  : partner.was_good;
        const auto cost =
            std::pair(fits ? 0 : 1 + static_cast<int>(partner.poor_checks.size()), other);
        best = std::min(best.value_or(cost), cost);
        if (fits) {
          break;
        }
      }
      if (best) {
        take(node, rail);
        take(best->second, rail);
        pairings_.push_back({.a = node, .b = best->second, .rail = rail});
      }
    }
  }

  std::vector<Pairing> finish() && { return std::move(pairings_); }

 private:
  const LibraryRecord& record(int node, int rail) const {
    return records_[map_.port_index(node, rail)];
  }
  bool is_free(int node, int rail) const {
    return setting_.available[node] && !is_taken_[map_.port_index(node, rail)] &&
           record(node, rail).direct_gb_per_s > 0 && !record(node, rail).is_unusable;
  }
  bool is_open(int node, int rail) const {
    const LibraryRecord& own = record(node, rail);
    return !own.was_good && !own.is_at_fault();
  }
  void take(int node, int rail) {
    for (const int other : setting_.rails) {
      if (other == rail || map_.share_a_gpu(node, rail, other)) {
        is_taken_[map_.port_index(node, other)] = true;
      }
    }
  }

  const FabricMap& map_;
  const RoundSetting& setting_;
  std::vector<LibraryRecord> records_;
  std::vector<bool> is_taken_;
  std::vector<Pairing> pairings_;
};

}  // namespace

DirectFindings direct_findings(const Diagnosis& diagnosis) {
  const FabricMap& map = diagnosis.map();
  DirectFindings direct{.leaves = std::vector<int>(map.port_count()),
                        .is_suspect = std::vector<bool>(map.port_count())};
  for (int node = 0; node < map.node_count(); ++node) {
    for (int rail = 0; rail < map.rail_count(); ++rail) {
      direct.leaves[map.port_index(node, rail)] = map.leaf(node);
      direct.is_suspect[map.port_index(node, rail)] =
          diagnosis.suspicion(port_part(node, rail)) != nullptr;
    }
  }
  direct.has_suspect_between_leaves =
      std::ranges::any_of(diagnosis.explanation().hypotheses,
                          [](const Hypothesis& one) { return is_shared_part(one.part); });
  return direct;
}

bool needs_library_checks(const DiagnosisScope& scope) {
  return scope.variant != nullptr && runs_on_gpus(scope.variant->backend()) &&
         scope.variant->controls().transport() == pb::PROBE_TRANSPORT_AUTO &&
         !scope.tasks.empty() && scope.tasks.front()->has_flow_plan();
}

std::vector<LibraryRecord> read_library_checks(const FabricMap& map, const DiagnosisScope& scope,
                                               const DirectFindings& direct) {
  std::vector<LibraryRecord> records(map.port_count());
  read_direct_rates(map, scope, records);
  std::vector<bool> unusable(map.port_count());
  const UnusableEnds unusable_ends(scope.library_checks);
  for (const pb::Task* task : scope.library_checks) {
    if (!is_on_map(map, *task) || unusable_ends.mark(map, *task, unusable)) {
      continue;
    }
    const auto [one, other] = ports_of_task(map, *task);
    if (slower_gb_per_s(*task) >=
        tuning::kLibraryFloorShare * direct_rate_for(map, records, *task)) {
      records[one].was_good = records[other].was_good = true;
    } else if (!has_disturbances(*task) && task->status() != pb::TASK_STATUS_CANCELLED &&
               (!direct.has_suspect_between_leaves || direct.leaves[one] == direct.leaves[other])) {
      for (const auto& [port, partner] : {std::pair(one, other), std::pair(other, one)}) {
        records[port].poor_checks.push_back(task);
        records[port].poor_partners.push_back(partner);
      }
    }
  }
  for (size_t port = 0; port < records.size(); ++port) {
    records[port].is_unusable = unusable[port];
    if (direct.is_suspect[port]) {
      records[port].direct_gb_per_s = 0;
    }
  }
  return records;
}

double direct_rate_for(const FabricMap& map, const std::vector<LibraryRecord>& records,
                       const pb::Task& check) {
  if (!is_on_map(map, check)) {
    return 0;
  }
  const auto [one, other] = ports_of_task(map, check);
  return std::min(records[one].direct_gb_per_s, records[other].direct_gb_per_s);
}

std::vector<Pairing> next_library_checks(const FabricMap& map, const DiagnosisScope& scope,
                                         const DirectFindings& direct,
                                         const RoundSetting& setting) {
  std::map<std::uint32_t, std::set<std::uint32_t>> rounds_by_rail;
  for (const pb::Task* task : scope.library_checks) {
    rounds_by_rail[task->rail()].insert(task->round());
  }
  CheckRound round(map, read_library_checks(map, scope, direct), setting);
  for (const int rail : setting.rails) {
    if (rounds_by_rail[rail].size() >= kCheckRounds) {
      continue;
    }
    std::map<int, std::vector<int>> nodes_by_leaf;
    for (int node = 0; node < map.node_count(); ++node) {
      nodes_by_leaf[direct.leaves[map.port_index(node, rail)]].push_back(node);
    }
    for (const auto& [leaf, nodes] : nodes_by_leaf) {
      round.pair_off(nodes, nodes, rail);
    }
    // From the second round on, those whom their leaf cannot help take any partner.
    if (!rounds_by_rail[rail].empty()) {
      std::vector<int> all(map.node_count());
      std::iota(all.begin(), all.end(), 0);
      round.pair_off(all, all, rail);
    }
  }
  return std::move(round).finish();
}

}  // namespace fabricbench
