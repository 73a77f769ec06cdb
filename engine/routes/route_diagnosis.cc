#include "engine/routes/route_diagnosis.h"

#include "domain/blame_tuning.h"

namespace fabricbench {
namespace {

enum class Showing : std::uint8_t {
  good,
  // As good as the faulty switch or rail that it crosses allows.
  keeps_up,
  explained,
  stray,
};

void count_flow(const RoutedFlow& flow, Showing showing, PartRecord& record) {
  const std::uint32_t round = flow.task->round();
  ++record.flows;
  if (record.last_round != round) {
    record.last_round = round;
    ++record.rounds;
  }
  if (showing == Showing::good) {
    ++record.good_flows;
    record.best_gb_per_s = std::max(record.best_gb_per_s, flow.gb_per_s);
    record.has_counted_losses |= flow.found.result->packets_sent() > 0;
  }
  if (showing == Showing::stray) {
    record.rounds_owed = tuning::kRoundsToClearASuspect;
    record.last_owed_round = round;
  } else if (showing != Showing::explained) {
    if (record.rounds_owed > 0 && record.last_owed_round != round) {
      record.last_owed_round = round;
      --record.rounds_owed;
    }
  }
}

}  // namespace

RouteDiagnosis::RouteDiagnosis(const FabricMap& map, std::span<const pb::Task* const> tasks,
                               const ProbeRules& rules)
    : map_(map), rules_(rules), traces_(map, tasks), graph_(map, traces_) {
  if (graph_.problem()) {
    return;
  }
  read_ = read_flows(map, traces_, graph_, tasks, rules.tolerance);
  explanation_ = explain_flows(map, graph_, read_);
  links_.resize(graph_.links().size());
  ports_.resize(map.port_count());
  has_sent_.resize(map.port_count());
  has_received_.resize(map.port_count());
  record_flows();
  for (const RouteHypothesis& hypothesis : explanation_.hypotheses) {
    record_hypothesis(hypothesis);
  }
}

bool RouteDiagnosis::is_stray(size_t flow) const {
  return flows()[flow].grade == Grade::slow && explanation_.explained_by[flow] == kNone &&
         !explanation_.overshadowed[flow];
}

void RouteDiagnosis::record_flows() {
  for (size_t index = 0; index < flows().size(); ++index) {
    const RoutedFlow& flow = flows()[index];
    if (flow.grade == Grade::unclear) {
      continue;
    }
    Showing showing = is_stray(index) ? Showing::stray : Showing::explained;
    if (const int cause = explanation_.explained_by[index];
        cause != kNone && explanation_.hypotheses[cause].part.is_composite()) {
      showing = Showing::keeps_up;
    }
    if (flow.grade == Grade::good) {
      showing = Showing::good;
      has_sent_[flow.from] = true;
      has_received_[flow.to] = true;
    }
    count_flow(flow, showing, ports_[flow.from]);
    count_flow(flow, showing, ports_[flow.to]);
    if (flow.is_broken || graph_.is_complete(flow.traces.data)) {
      for (const int number : graph_.route(flow.traces.data)) {
        count_flow(flow, showing, links_[number]);
      }
    }
  }
}

std::vector<PartRecord*> RouteDiagnosis::records_within(const RoutePart& part) {
  std::vector<PartRecord*> records;
  for (const int number : links_of(graph_, part)) {
    records.push_back(&links_[number]);
  }
  if (part.is_port()) {
    records.push_back(&ports_[part.index]);
  } else if (part.kind == RoutePartKind::whole_switch) {
    for (const Port number : graph_.switches()[part.index].ports) {
      records.push_back(&ports_[number]);
    }
  } else if (part.kind == RoutePartKind::rail) {
    for (const RoutedFlow& flow : flows()) {
      if (rail_of_port(map_, flow.from) == part.index) {
        records.insert(records.end(), {&ports_[flow.from], &ports_[flow.to]});
        for (const int number : graph_.route(flow.traces.data)) {
          records.push_back(&links_[number]);
        }
      }
    }
  }
  return records;
}

void RouteDiagnosis::record_hypothesis(const RouteHypothesis& hypothesis) {
  for (PartRecord* record : records_within(hypothesis.part)) {
    record->is_suspected = true;
    const bool is_closer = record->fault == nullptr || !hypothesis.part.is_composite();
    if (is_closer && (hypothesis.confirmed || !hypothesis.intermittent)) {
      record->fault = &hypothesis;
    }
  }
  for (const RoutePart& alternative : hypothesis.alternatives) {
    if (!alternative.is_composite()) {
      for (PartRecord* record : records_within(alternative)) {
        record->is_suspected = true;
      }
    }
  }
}

DirectFindings direct_findings(const RouteDiagnosis& diagnosis) {
  DirectFindings direct;
  for (Port port = 0; std::cmp_less(port, diagnosis.map().port_count()); ++port) {
    direct.leaves.push_back(diagnosis.graph().leaf(port));
    direct.is_faulty.push_back(diagnosis.port(port).fault != nullptr);
    direct.is_suspect.push_back(diagnosis.port(port).is_suspected ||
                                diagnosis.port(port).rounds_owed > 0);
  }
  // What looks like a slow path may be a NIC that is slow at times.
  for (const RouteHypothesis& hypothesis : diagnosis.explanation().hypotheses) {
    if (hypothesis.part.kind == RoutePartKind::path) {
      direct.is_suspect[hypothesis.part.index] = true;
      direct.is_suspect[hypothesis.part.other] = true;
    }
  }
  direct.has_suspect_between_leaves = std::ranges::any_of(
      diagnosis.explanation().hypotheses,
      [](const RouteHypothesis& one) { return one.confirmed && !one.part.is_port(); });
  return direct;
}

}  // namespace fabricbench
