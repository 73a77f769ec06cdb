#include "engine/fabric/load_tally.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace fabricbench {
namespace {

// The share of its rate that known faults leave a flow.
struct SharesLeft {
  double by_any_part = 1;
  double by_shared_parts = 1;
};

SharesLeft shares_left(const Diagnosis& diagnosis, const std::vector<FabricPart>& parts) {
  SharesLeft left;
  for (const FabricPart& part : parts) {
    const Hypothesis* hypothesis = diagnosis.suspicion(part);
    if (hypothesis == nullptr) {
      continue;
    }
    left.by_any_part = std::min(left.by_any_part, hypothesis->share);
    if (is_shared_part(part)) {
      left.by_shared_parts = std::min(left.by_shared_parts, hypothesis->share);
    }
  }
  return left;
}

// Its rail is kNone unless both switches have uplinks of their own for each rail.
int rail_of_load(const FabricMap& map, const FabricMap::Meeting& meeting, int rail_of_flow) {
  const bool per_rail = meeting.side_a != kNone && map.switches()[meeting.side_a].per_rail &&
                        map.switches()[meeting.side_b].per_rail;
  return per_rail ? rail_of_flow : kNone;
}

// Nothing but their ends, rounds and flows is set.
std::vector<Load> gather_flows(const Diagnosis& diagnosis) {
  const FabricMap& map = diagnosis.map();
  std::map<std::tuple<std::uint32_t, int, int, int>, Load> by_round_rail_and_ends;
  for (int index = 0; index < std::ssize(diagnosis.probes()); ++index) {
    const Probe& flow = diagnosis.probes()[index];
    if (!flow.task->under_load() || flow.broken) {
      continue;
    }
    const FabricMap::Meeting meeting = map.meeting(flow.a, flow.b);
    const int rail = rail_of_load(map, meeting, flow.rail);
    Load& load = by_round_rail_and_ends[{flow.task->round(), rail, meeting.side_a, meeting.side_b}];
    load.round = flow.task->round();
    load.rail = rail;
    load.a = meeting.side_a;
    load.b = meeting.side_b;
    if (flow.task->missed_gate()) {
      load.late_flows.push_back(index);
    } else {
      load.flows.push_back(index);
    }
  }
  std::vector<Load> loads;
  loads.reserve(by_round_rail_and_ends.size());
  for (auto& [key, load] : by_round_rail_and_ends) {
    loads.push_back(std::move(load));
  }
  return loads;
}

// Flows that were tried again without the others never shared the uplinks with them.
bool ran_in_one_try(const Diagnosis& diagnosis, const Load& load) {
  const auto earlier_tries = [&](int flow) {
    return diagnosis.probes()[flow].task->interruptions_size();
  };
  return std::ranges::adjacent_find(load.flows, std::not_equal_to(), earlier_tries) ==
         load.flows.end();
}

// A flow that is starved at times has a median far from what it carried, so its mean is taken.
double carried_by(const Probe& flow, const StreamRate& stream) {
  return flow.grade == Grade::good ? stream.gb_per_s : stream.mean_gb_per_s;
}

LoadTally sum_flows(const Diagnosis& diagnosis, Load gathered) {
  LoadTally tally{.load = std::move(gathered)};
  Load& load = tally.load;
  double forward_gb_per_s = 0;
  double reverse_gb_per_s = 0;
  std::vector<FabricPart> parts;
  for (const int index : load.flows) {
    const Probe& flow = diagnosis.probes()[index];
    load.disturbed |= flow.excused || flow.busy_neighbour;
    load.has_fixed_routes =
        flow.task->has_flow_plan() && flow.task->flow_plan().flows(0).labels() == 1;
    load.suspect_below = flow.suspect_below;
    load.fault_below = flow.fault_below;
    forward_gb_per_s += carried_by(flow, flow.result.forward);
    reverse_gb_per_s += carried_by(flow, flow.result.reverse);

    const double expected_gb_per_s =
        diagnosis.probe_set().standard_of(flow).expected_gb_per_s.value_or(flow.gb_per_s());
    diagnosis.list_parts(flow.a, flow.b, flow.rail, parts);
    const SharesLeft left = shares_left(diagnosis, parts);
    tally.healthy_gb_per_s += expected_gb_per_s;
    tally.hindered_gb_per_s += expected_gb_per_s * left.by_shared_parts;
    tally.lone_gb_per_s.push_back(expected_gb_per_s * left.by_any_part);
    load.offered_gb_per_s += tally.lone_gb_per_s.back();
  }
  load.carried_gb_per_s = std::min(forward_gb_per_s, reverse_gb_per_s);
  return tally;
}

}  // namespace

std::vector<LoadTally> tally_loads(const Diagnosis& diagnosis) {
  std::vector<LoadTally> tallies;
  for (Load& load : gather_flows(diagnosis)) {
    if (ran_in_one_try(diagnosis, load)) {
      tallies.push_back(sum_flows(diagnosis, std::move(load)));
    }
  }
  return tallies;
}

}  // namespace fabricbench
