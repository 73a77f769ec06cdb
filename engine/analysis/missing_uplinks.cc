// Routing avoids a cable that is down, so no flow is slow for it. Only the count of cables tells.
#include <fmt/format.h>

#include <cmath>
#include <map>
#include <set>

#include "common/statistics.h"
#include "domain/blame_tuning.h"
#include "engine/analysis/route_steps.h"

namespace fabricbench {
namespace {

struct UplinkCount {
  int cables = 0;
  // The traces that cross them, in the direction that has more.
  int traces = 0;
  bool is_exact = true;
};

UplinkCount count_uplinks(const RouteGraph& graph, int number) {
  UplinkCount count;
  std::set<int> cables;
  int downward = 0;
  for (const int index : links_of(graph, {RoutePartKind::uplinks, number})) {
    const Link& link = graph.links()[index];
    count.is_exact &= !link.is_vague;
    cables.insert(link.cable);
    (link.is_upward ? count.traces : downward) += link.traces;
  }
  count.cables = static_cast<int>(cables.size());
  count.traces = std::max(count.traces, downward);
  return count;
}

// Switches are alike if they have the same level and, as leaves, the same number of nodes cabled.
std::pair<int, size_t> likeness_of(const FabricMap& map, const TracedSwitch& entry) {
  const int group = entry.ports.empty() ? kNone : map.leaf(node_of_port(map, entry.ports.front()));
  return {entry.level, group == kNone ? entry.ports.size() : map.switches()[group].cabled_nodes};
}

}  // namespace

void report_missing_uplinks(const RouteReport& report) {
  const RouteGraph& graph = report.diagnosis.graph();
  std::map<std::pair<int, size_t>, std::vector<std::pair<int, UplinkCount>>> alike;
  for (int number = 0; number < std::ssize(graph.switches()); ++number) {
    const TracedSwitch& entry = graph.switches()[number];
    if (const UplinkCount count = count_uplinks(graph, number);
        count.cables > 0 && count.is_exact && !entry.is_silent) {
      alike[likeness_of(report.diagnosis.map(), entry)].emplace_back(number, count);
    }
  }
  for (const auto& [likeness, switches] : alike) {
    std::vector<int> counts;
    counts.reserve(switches.size());
    for (const auto& [number, count] : switches) {
      counts.push_back(count.cables);
    }
    const int usual = most_common(counts);
    for (const auto& [number, count] : switches) {
      if (count.cables >= usual) {
        continue;
      }
      const double chance_of_missing_one = std::pow(1 - (1.0 / (count.cables + 1)), count.traces);
      const RoutePart uplinks{RoutePartKind::uplinks, number};
      const Part part = report.names.of_part(uplinks);
      const std::string summary = fmt::format(
          "routes use {} of its cables, and {} on switches like it", count.cables, usual);
      if (chance_of_missing_one > tuning::kChanceOfUnseenUplink) {
        report.analysis.unmeasured(fmt::format(
            "uplink {}: {}; but too few routes were traced to be sure", part.name, summary));
        continue;
      }
      pb::Finding& finding = report.analysis.blame(
          part, {.summary = summary,
                 .action = "Look for uplinks that are down, or whose routing session is. The nodes "
                           "need no repair."});
      finding.set_expected_uplinks(usual);
      finding.clear_ends();
      *finding.add_ends() = report.names.ends_of(uplinks).front();
    }
  }
}

}  // namespace fabricbench
