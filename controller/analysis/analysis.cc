#include "controller/analysis/analysis.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/host_list.h"
#include "common/text.h"
#include "controller/analysis/configuration.h"
#include "controller/analysis/passes.h"

namespace fabricbench {
namespace {

void note_virtual_interfaces(Analysis& analysis) {
  std::map<std::string, std::vector<std::string>> nodes_by_interface;
  for (const pb::Task& task : analysis.run().tasks()) {
    for (const pb::Rank& rank :
         task.nodes_size() > 1 ? to_vector(task.rank_details()) : std::vector<pb::Rank>{}) {
      const auto used = split(lookup(rank.conditions(), "interface").value_or(""), ",");
      for (const pb::Nic& nic : analysis.inventory(rank.node()).nics()) {
        if ((nic.kind() == "bridge" || nic.kind() == "virtual") &&
            std::ranges::count(used, nic.name()) > 0) {
          nodes_by_interface[nic.name()].push_back(rank.node());
        }
      }
    }
  }
  for (const auto& [name, nodes] : nodes_by_interface) {
    analysis.note(
        fmt::format("collectives on {} used {}, which is a bridge or a virtual interface; "
                    "choose another with the agent's --interface",
                    compress_host_list(nodes), name));
  }
}

void note_conditions(Analysis& analysis) {
  const auto& tasks = analysis.run().tasks();
  if (std::ranges::any_of(tasks, &pb::Task::shared_device)) {
    analysis.note("several agents shared a GPU, so these times describe no real cluster");
  } else if (std::ranges::any_of(tasks, &pb::Task::shared_host)) {
    analysis.note("several agents shared one host");
  }
  std::map<std::string, std::vector<std::string>> nodes_by_limitation;
  for (const pb::Node& node : analysis.run().manifest().nodes()) {
    for (const std::string& limitation : node.inventory().limitations()) {
      nodes_by_limitation[limitation].push_back(node.name());
    }
  }
  for (const auto& [limitation, nodes] : nodes_by_limitation) {
    analysis.note(compress_host_list(nodes) + ": " + limitation);
  }
  note_virtual_interfaces(analysis);
}

// A benchmark that is not timed, such as memory_test, is judged by its check alone.
void require_references(Analysis& analysis) {
  std::map<std::string, size_t> unjudged;
  for (const pb::Task& task : analysis.run().tasks()) {
    for (const pb::Point& point : task.points()) {
      if (point.judgements().empty() && point.metrics().count("time_us") > 0) {
        ++unjudged[task.benchmark()];
      }
    }
  }
  for (const auto& [benchmark, count] : unjudged) {
    analysis.unmeasured(
        fmt::format("{}: {} had no threshold, peers or known peak, which a strict run needs",
                    benchmark, count_of(count, "result")));
  }
}

pb::Verdict verdict_of(const pb::Run& run) {
  // Findings are sorted worst first.
  const pb::Severity worst =
      run.findings().empty() ? pb::SEVERITY_INFO : run.findings(0).severity();
  if (worst != pb::SEVERITY_INFO) {
    return worst == pb::SEVERITY_FAIL ? pb::VERDICT_FAIL : pb::VERDICT_DEGRADED;
  }
  return run.unmeasured().empty() ? pb::VERDICT_PASS : pb::VERDICT_INCONCLUSIVE;
}

}  // namespace

void analyze(pb::Run& run) {
  Analysis analysis(run);
  examine_task_outcomes(analysis);
  compute_scaling(analysis);
  judge_by_thresholds(analysis);
  judge_by_peers(analysis);
  judge_by_speed_of_light(analysis);
  blame_shortfalls(analysis);
  examine_gpu_health(analysis);
  examine_link_health(analysis);
  for (pb::Finding& finding : configuration_findings(run.manifest())) {
    *run.add_findings() = std::move(finding);
  }
  note_conditions(analysis);
  if (run.manifest().job().strict()) {
    require_references(analysis);
  }
  if (run.unmeasured().empty() && run.tasks().empty()) {
    analysis.unmeasured("none of the job's benchmarks applies to these nodes");
  }
  std::stable_sort(run.mutable_findings()->begin(), run.mutable_findings()->end(),
                   [](const auto& a, const auto& b) { return a.severity() > b.severity(); });
  run.set_verdict(verdict_of(run));
}

}  // namespace fabricbench
