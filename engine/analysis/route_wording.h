// The evidence against one part of a traced fabric, and the words for it.
#pragma once

#include <string>
#include <vector>

#include "engine/analysis/route_steps.h"

namespace fabricbench {

// One fault, as it will be reported: both directions of a port or cable, or all rails of a node.
struct RouteBlame {
  // It has a direction only if the fault shows in that one alone.
  RoutePart part;
  // The first is the best supported.
  std::vector<const RouteHypothesis*> hypotheses;
  bool is_whole_node = false;
  // If not empty, what is blamed is the switch above these, which no trace has seen.
  std::vector<int> beneath_dead_switch;
  // The support of them all.
  std::vector<const RoutedFlow*> flows;

  const RouteHypothesis& best() const { return *hypotheses.front(); }
  bool is_dead() const { return best().is_dead(); }
};

struct BlameFigures {
  // Medians over its flows.
  double measured_gb_per_s = 0;
  double expected_gb_per_s = 0;
  // The share of the expected rate under which a part is at fault.
  double fault_below = 0;
  // Over all of its flows, if most of them were lossy.
  std::optional<double> loss_percent;
  // If that was too high in most of them.
  std::optional<double> latency_us;

  bool is_slow() const { return measured_gb_per_s < fault_below * expected_gb_per_s; }
};
BlameFigures figures_of(const RouteDiagnosis& diagnosis, const RouteBlame& blame);

// "carries 25 of 96 Mbit/s; 6 flows between 4 pairs were slow through it, and ...".
std::string summarize_blame(const RouteReport& report, const RouteBlame& blame);
void cite_flows(const RouteReport& report, const RouteBlame& blame, pb::Finding& finding);
std::string route_action(const RouteReport& report, const RouteBlame& blame, const Part& part);
// The nodes that showed it, and others on their leaves.
std::string command_to_retest(const RouteReport& report, const RouteBlame& blame);

}  // namespace fabricbench
