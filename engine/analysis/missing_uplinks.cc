// Routing avoids a cable that is down, so no flow is slow for it. Only the count of cables tells.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "common/statistics.h"
#include "common/text.h"
#include "domain/blame_tuning.h"
#include "engine/analysis/route_steps.h"

namespace fabricbench {
namespace {

constexpr const char* kMissingUplinkAction =
    "Look for a link that is down or drops everything, or a routing session that is down. The "
    "nodes need no repair.";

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

// The traces would hardly have missed one more cable that is in use.
bool is_sure(const UplinkCount& count) {
  return std::pow(1 - (1.0 / (count.cables + 1)), count.traces) < tuning::kChanceOfUnseenUplink;
}

// Returns the switches at their lower ends.
std::set<int> blame_unused_cables(const RouteReport& report) {
  std::set<int> switches;
  for (const auto& [cable, lower] : unused_cables(report)) {
    const UplinkCount count = count_uplinks(report.diagnosis.graph(), lower);
    if (count.cables == 0 || !is_sure(count)) {
      continue;
    }
    const bool is_lower_first = report.names.find_switch(cable->ends(0)) == lower;
    const pb::CableEnd& first = cable->ends(is_lower_first ? 0 : 1);
    const pb::CableEnd& second = cable->ends(is_lower_first ? 1 : 0);
    pb::Finding& finding = report.analysis.blame(
        {.kind = pb::FINDING_KIND_CABLE,
         .name = cable_name(first, second),
         .nodes = report.names.of_part({RoutePartKind::uplinks, lower}).nodes},
        {.summary = fmt::format("the topology has it, but none of {} crossed it",
                                count_of(count.traces, "trace")),
         .action = kMissingUplinkAction});
    finding.clear_ends();
    *finding.add_ends() = first;
    *finding.add_ends() = second;
    switches.insert(lower);
  }
  return switches;
}

}  // namespace

std::vector<UnusedCable> unused_cables(const RouteReport& report) {
  const RouteGraph& graph = report.diagnosis.graph();
  std::map<std::pair<int, int>, int> unmatched;
  std::set<Address> seen;
  for (const TracedCable& cable : graph.cables()) {
    ++unmatched[std::minmax(cable.lower, cable.upper)];
    seen.insert({cable.lower_address, cable.upper_address});
  }
  seen.erase(kNoAddress);
  std::vector<std::pair<const pb::Cable*, std::pair<int, int>>> doubtful;
  for (const pb::Cable& cable : report.analysis.run().manifest().topology().cables()) {
    const int one = cable.ends_size() == 2 ? report.names.find_switch(cable.ends(0)) : kNone;
    const int other = one != kNone ? report.names.find_switch(cable.ends(1)) : kNone;
    if (other == kNone) {
      continue;
    }
    if (seen.contains(parse_address(cable.ends(0).address()))) {
      --unmatched[std::minmax(one, other)];
    } else {
      doubtful.emplace_back(&cable, std::minmax(one, other));
    }
  }
  std::vector<UnusedCable> unused;
  for (const auto& [cable, switches] : doubtful) {
    // Where switches do not say which port answers, one traced cable stands for all between them.
    const auto stands_for_several = [&, other = switches.second](int link) {
      const Link& own = graph.links()[link];
      return own.may_be_several && (own.from == other || own.to == other);
    };
    if (unmatched[switches]-- <= 0 &&
        std::ranges::none_of(graph.switches()[switches.first].links, stands_for_several)) {
      const auto level = [&](int number) { return graph.switches()[number].level; };
      unused.push_back(
          {.cable = cable, .lower = std::ranges::min(switches.first, switches.second, {}, level)});
    }
  }
  return unused;
}

void report_missing_uplinks(const RouteReport& report) {
  const std::set<int> explained = blame_unused_cables(report);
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
      if (count.cables >= usual || explained.contains(number)) {
        continue;
      }
      const RoutePart uplinks{RoutePartKind::uplinks, number};
      const Part part = report.names.of_part(uplinks);
      const std::string summary = fmt::format(
          "routes use {} of its cables, and {} on switches like it", count.cables, usual);
      if (!is_sure(count)) {
        report.analysis.unmeasured(fmt::format(
            "uplink {}: {}; but too few routes were traced to be sure", part.name, summary));
        continue;
      }
      pb::Finding& finding =
          report.analysis.blame(part, {.summary = summary, .action = kMissingUplinkAction});
      finding.set_expected_uplinks(usual);
      finding.clear_ends();
      *finding.add_ends() = report.names.ends_of(uplinks).front();
    }
  }
}

}  // namespace fabricbench
