#include "controller/history/history.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/text.h"
#include "controller/history/clearing.h"
#include "engine/analysis/readings.h"

namespace fabricbench {
namespace {

// These keep a message small enough for a chat or a webhook, and a reply within gRPC's limit.
constexpr size_t kMaxAlertBytes = 64 << 10;
constexpr size_t kFindingsInAlert = 20;
constexpr size_t kMaxFleetBytes = 2 << 20;

pb::Alert alert_for(const pb::Run& run, const std::vector<pb::Finding>& news) {
  pb::Alert alert;
  alert.set_run(run.id());
  alert.set_verdict(run.verdict());
  std::vector<std::string> lines;
  lines.reserve(news.size());
  for (const pb::Finding& finding : news) {
    if (alert.ByteSizeLong() < kMaxAlertBytes) {
      *alert.add_findings() = finding;
    } else {
      alert.set_findings_left_out(alert.findings_left_out() + 1);
    }
    lines.push_back(fmt::format(
        "{}: [{}] {} {}: {}",
        finding.state() == pb::FINDING_STATE_ONGOING ? "worse" : name_of(finding.state()),
        name_of(finding.severity()), name_of(finding.kind()), finding.part(), finding.summary()));
  }
  alert.set_text(fmt::format("fabricbench run {} ({}): {}\n{}", run.id(), run.name(),
                             name_of(run.verdict()), join_some(lines, "\n", kFindingsInAlert)));
  return alert;
}

}  // namespace

HistoryUpdate::HistoryUpdate(pb::Run& run, const StoreReader& store) : tested_(tested_parts(run)) {
  Checks steady;
  if (run.manifest().job().track_drift()) {
    Trends trends;
    for (pb::Trend& trend : store.records<pb::Trend>()) {
      const std::string identity = trend.identity();
      trends[identity] = std::move(trend);
    }
    const auto pinned = store.baseline_for(run.name());
    const pb::Run baseline = pinned ? store.load(*pinned) : pb::Run();
    const EarlierRuns earlier{
        .baseline = pinned ? &baseline : nullptr,
        .header = [&](const std::string& id) { return store.load_header(id); }};
    for (const std::string& identity : track_drift(run, trends, earlier)) {
      add_steady_series(trends.at(identity), run, steady);
      trends_.push_back(std::move(trends.at(identity)));
    }
  }
  if (run.manifest().job().has_time_budget_s()) {
    list_untested(run, tested_, store);
  }
  faults_ = track_faults(run, store.records<pb::Fault>(), steady);
}

void HistoryUpdate::save(const pb::Run& run, Store& store) const {
  for (const pb::Trend& trend : trends_) {
    store.save_record(trend.identity(), trend);
  }
  for (const pb::Fault& fault : faults_.to_save) {
    store.save_record(fault.identity(), fault);
  }
  for (const auto& [benchmark, parts] : tested_) {
    store.save_tested(benchmark, parts, run.finished_unix_ms());
  }
  if (!faults_.news.empty()) {
    store.queue_alert(alert_for(run, faults_.news));
  }
}

pb::NodeHistory node_history(const StoreReader& store, const std::string& node,
                             std::uint32_t runs) {
  pb::NodeHistory history = store.history(node, runs);
  std::optional<pb::Node> current = store.node(node);
  if (!current) {
    const pb::Run latest = store.load_header(history.entries(0).run());
    current =
        *lookup(nodes_by_name(latest.manifest()), node).value_or(&pb::Node::default_instance());
  }
  const std::vector<std::string> identities = identities_in(*current);
  for (const std::string& identity : identities) {
    if (auto trend = store.find_record<pb::Trend>(identity)) {
      *history.add_trends() = std::move(*trend);
    }
  }
  std::vector<pb::Fault> faults = store.records<pb::Fault>();
  rank_offenders(faults);
  for (pb::Fault& fault : faults) {
    if (std::ranges::count(identities, fault.identity()) +
            std::ranges::count(fault.finding().nodes(), node) >
        0) {
      *history.add_faults() = std::move(fault);
    }
  }
  return history;
}

pb::FleetHealth fleet_health(const StoreReader& store) {
  pb::FleetHealth health;
  std::vector<pb::Fault> faults = store.records<pb::Fault>();
  // So that it is the resolved ones that a full reply leaves out.
  std::ranges::stable_partition(faults,
                                [](const pb::Fault& fault) { return !fault.has_resolved_run(); });
  size_t bytes = 0;
  health.set_truncated(std::erase_if(faults, [&](const pb::Fault& fault) {
                         return (bytes += fault.ByteSizeLong()) > kMaxFleetBytes;
                       }) > 0);
  rank_offenders(faults);
  health.mutable_faults()->Add(faults.begin(), faults.end());
  for (pb::Hold& hold : store.records<pb::Hold>()) {
    *health.add_quarantined() = std::move(hold);
  }
  return health;
}

}  // namespace fabricbench
