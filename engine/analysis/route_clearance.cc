#include "engine/analysis/route_clearance.h"

#include <algorithm>
#include <limits>
#include <set>

namespace fabricbench {
namespace {

bool may_be_at(const pb::CableEnd& end, const TracedCable& cable) {
  const Address address = parse_address(end.address());
  const bool has_no_addresses =
      cable.lower_address == kNoAddress && cable.upper_address == kNoAddress;
  return address == kNoAddress || has_no_addresses || address == cable.lower_address ||
         address == cable.upper_address;
}

std::set<int> cables_of(const pb::Finding& finding, const RouteGraph& graph,
                        const RouteNames& names) {
  std::set<int> cables;
  const int own = names.find_switch(finding.ends(0));
  if (own == kNone) {
    return cables;
  }
  const bool is_cable = finding.ends_size() == 2;
  const int other = is_cable ? names.find_switch(finding.ends(1)) : kNone;
  // A missing switch is known by one beneath it.
  const bool is_above_its_end =
      finding.kind() == pb::FINDING_KIND_UPLINK || finding.has_expected_uplinks();
  const auto kind = is_above_its_end ? RoutePartKind::uplinks : RoutePartKind::whole_switch;
  for (const int index : links_of(graph, {kind, own})) {
    const Link& link = graph.links()[index];
    if (link.cable == kNone) {
      continue;
    }
    const TracedCable& cable = graph.cables()[link.cable];
    // The far end of a black hole may not have answered. All of the near switch's cables stand in.
    const bool has_unknown_end = is_cable && other == kNone && !finding.ends(1).has_address();
    const bool matches = (link.from == other || link.to == other) &&
                         may_be_at(finding.ends(0), cable) && may_be_at(finding.ends(1), cable);
    if (!is_cable || has_unknown_end || matches) {
      cables.insert(link.cable);
    }
  }
  return cables;
}

bool is_good_both_ways(const RouteDiagnosis& diagnosis, const TracedCable& cable) {
  return std::ranges::all_of(std::array{cable.up, cable.down}, [&](int link) {
    return link != kNone && diagnosis.link(link).good_flows > 0 &&
           !diagnosis.link(link).is_suspected && diagnosis.link(link).rounds_owed == 0;
  });
}

CableTest weakest_test(const RouteDiagnosis& diagnosis, const std::set<int>& cables) {
  CableTest test{.tolerance_percent = 100 * diagnosis.rules().tolerance,
                 .best_gb_per_s = std::numeric_limits<double>::max(),
                 .good_flows = std::numeric_limits<int>::max(),
                 .has_counted_losses = true};
  for (const int cable : cables) {
    for (const int link : links_of(diagnosis.graph(), {RoutePartKind::cable, cable})) {
      const PartRecord& record = diagnosis.link(link);
      test.best_gb_per_s = std::min(test.best_gb_per_s, record.best_gb_per_s);
      test.good_flows = std::min(test.good_flows, record.good_flows);
      test.has_counted_losses &= record.has_counted_losses;
    }
  }
  return test;
}

}  // namespace

RouteClearance::Traced::Traced(const pb::Run& run, const DiagnosisScope& scope)
    : map(scope.nodes, run.manifest().topology()),
      diagnosis(map, scope.traces_and_tasks(), scope.rules),
      names(diagnosis, run.manifest().topology()) {}

RouteClearance::RouteClearance(const pb::Run& run) {
  for (const DiagnosisScope& scope : scopes_of(run)) {
    if (scope.may_have_routes() &&
        diagnoses_.emplace_back(run, scope).diagnosis.graph().problem()) {
      diagnoses_.pop_back();
    }
  }
}

std::optional<CableTest> RouteClearance::test_of(const pb::Finding& finding) const {
  for (const Traced& traced : diagnoses_) {
    const RouteGraph& graph = traced.diagnosis.graph();
    const std::set<int> cables =
        finding.ends().empty() ? std::set<int>() : cables_of(finding, graph, traced.names);
    if (cables.size() >= std::max(1U, finding.expected_uplinks()) &&
        std::ranges::all_of(cables, [&](int cable) {
          return is_good_both_ways(traced.diagnosis, graph.cables()[cable]);
        })) {
      return weakest_test(traced.diagnosis, cables);
    }
  }
  return std::nullopt;
}

}  // namespace fabricbench
