#include <algorithm>
#include <tuple>

#include "common/host_list.h"
#include "engine/analysis/fabric_findings.h"
#include "engine/analysis/fabric_names.h"

namespace fabricbench {
namespace {

void count_part(bool tested, pb::Tested& tally) {
  tally.set_total(tally.total() + 1);
  tally.set_tested(tally.tested() + (tested ? 1 : 0));
}

void describe_class(const Diagnosis& diagnosis, const std::vector<const Probe*>& probes,
                    pb::PathClass& entry) {
  const Probe& first = *probes.front();
  const RailFacts& rail = diagnosis.layout().rail(first.rail);
  entry.set_benchmark(first.task->benchmark());
  entry.set_rail(rail.name);
  if (first.length != kNone) {
    entry.set_switches((2 * first.length) + 1);
  }
  entry.set_probes(probes.size());
  std::vector<double> rates;
  std::vector<double> latencies;
  for (const Probe* probe : probes) {
    if (probe->gb_per_s() > 0) {
      rates.push_back(probe->gb_per_s());
    }
    if (probe->latency_us) {
      latencies.push_back(*probe->latency_us);
    }
  }
  if (!rates.empty()) {
    entry.set_median_gb_per_s(median(rates));
    entry.set_lowest_gb_per_s(std::ranges::min(rates));
  }
  if (!latencies.empty()) {
    entry.set_latency_us(median(latencies));
  }
  if (const auto expected = diagnosis.set().standards[first.standard].expected_gb_per_s) {
    entry.set_expected_gb_per_s(*expected);
  }
  if (rail.link_gbit_per_s) {
    entry.set_link_gb_per_s(*rail.link_gbit_per_s / 8);
  }
}

void describe_load(const Layout& layout, const Load& load, pb::UplinkLoad& entry) {
  entry.set_from(load.a == kNone ? "the first half" : layout.switches()[load.a].name);
  entry.set_to(load.b == kNone ? "the second half" : layout.switches()[load.b].name);
  if (load.rail != kNone) {
    entry.set_rail(layout.rail(load.rail).name);
  }
  entry.set_round(load.round);
  entry.set_flows(static_cast<std::uint32_t>(load.flows.size()));
  entry.set_carried_gb_per_s(load.carried_gb_per_s);
  entry.set_offered_gb_per_s(load.offered_gb_per_s);
  if (load.expected_gb_per_s) {
    entry.set_expected_gb_per_s(*load.expected_gb_per_s);
  }
}

void cover_ports(const Diagnosis& diagnosis, const std::vector<int>& rails,
                 pb::Coverage& coverage) {
  const Layout& layout = diagnosis.layout();
  absl::flat_hash_set<FabricPart> suspects;
  for (const Hypothesis& hypothesis : diagnosis.of_probes().hypotheses) {
    suspects.insert(hypothesis.part);
    suspects.insert(hypothesis.alternatives.begin(), hypothesis.alternatives.end());
  }
  std::map<std::string, std::vector<std::string>> untested_by_rails;
  for (int node = 0; node < layout.node_count(); ++node) {
    std::vector<std::string> missing;
    for (const int rail : rails) {
      const bool tested =
          diagnosis.is_proven(node, rail) || suspects.contains(port_part(node, rail));
      count_part(tested, *coverage.mutable_nics());
      if (!tested) {
        missing.push_back(layout.rail(rail).name);
      }
    }
    count_part(missing.size() < rails.size(), *coverage.mutable_nodes());
    if (!missing.empty()) {
      untested_by_rails[missing.size() == rails.size() ? "the NICs" : compress_host_list(missing)]
          .push_back(layout.node(node).name());
    }
  }
  for (const auto& [nics, nodes] : untested_by_rails) {
    coverage.add_untested(nics + " of " + compress_host_list(nodes));
  }
}

void cover_switches(const Diagnosis& diagnosis, const std::vector<int>& rails,
                    pb::Coverage& coverage) {
  const Layout& layout = diagnosis.layout();
  const auto tested = diagnosis.tested_parts();
  absl::flat_hash_set<FabricPart> loaded;
  for (const Load& load : diagnosis.loads()) {
    loaded.insert({uplink_part(load.a, load.rail), uplink_part(load.b, load.rail)});
  }
  const auto count = static_cast<int>(layout.switches().size());
  for (int group = 0; group < count; ++group) {
    for (const int rail : rails) {
      count_part(count == 1 ? coverage.nics().tested() > 0
                            : tested.contains({FabricPartKind::switches, group, 0, rail}),
                 *coverage.mutable_switches());
      if (layout.switches()[group].parent == kNone) {
        continue;
      }
      const bool crossed = tested.contains(uplink_part(group, rail));
      const bool was_loaded =
          loaded.contains(uplink_part(group, rail)) || loaded.contains(uplink_part(group, kNone));
      count_part(crossed, *coverage.mutable_uplinks());
      count_part(was_loaded, *coverage.mutable_uplinks_under_load());
      const ProbeRules& rules = diagnosis.set().rules;
      *(crossed ? coverage.add_crossed_uplinks() : coverage.add_uncrossed_uplinks()) =
          switch_name(layout, group, rail) + "/uplink";
      if (!crossed ||
          (!was_loaded && !rules.exhaustive && !rules.imported && !rules.cross_switch_flows)) {
        coverage.add_untested(switch_name(layout, group, rail) +
                              (crossed ? "/uplink under load" : "/uplink"));
      }
    }
  }
}

// The totals stay, and nothing counts as tested.
void forget_tested_parts(pb::Coverage& coverage) {
  for (pb::Tested* tally : {coverage.mutable_nodes(), coverage.mutable_nics(),
                            coverage.mutable_switches(), coverage.mutable_uplinks(),
                            coverage.mutable_uplinks_under_load(), coverage.mutable_pairs()}) {
    tally->set_tested(0);
  }
  coverage.set_pairs_percent(0);
  coverage.mutable_uncrossed_uplinks()->MergeFrom(coverage.crossed_uplinks());
  coverage.clear_crossed_uplinks();
}

}  // namespace

void summarize_fabric(const Diagnosis& diagnosis, pb::Fabric& fabric) {
  std::map<std::pair<int, int>, std::vector<const Probe*>> classes;
  for (const Probe& probe : diagnosis.probes()) {
    // A broken run in a log has no size, and so is like no other.
    if (probe.grade != Grade::unclear && !(probe.broken && diagnosis.set().rules.imported)) {
      classes[{probe.standard, probe.rail}].push_back(&probe);
    }
  }
  for (const auto& [key, probes] : classes) {
    describe_class(diagnosis, probes, *fabric.add_paths());
  }
  for (const Load& load : diagnosis.loads()) {
    describe_load(diagnosis.layout(), load, *fabric.add_loads());
  }
}

pb::Coverage coverage_of(const Diagnosis& diagnosis, const std::vector<int>& rails) {
  pb::Coverage coverage;
  cover_ports(diagnosis, rails, coverage);
  cover_switches(diagnosis, rails, coverage);
  absl::flat_hash_set<FabricPart> pairs;
  for (const Probe& probe : diagnosis.probes()) {
    if (probe.grade != Grade::unclear) {
      pairs.insert(path_part(probe.a, probe.b, 0));
    }
  }
  const std::uint64_t nodes = diagnosis.layout().node_count();
  coverage.mutable_pairs()->set_tested(pairs.size());
  coverage.mutable_pairs()->set_total(nodes * (nodes - 1) / 2);
  coverage.set_pairs_percent(100.0 * static_cast<double>(pairs.size()) /
                             static_cast<double>(coverage.pairs().total()));
  if (diagnosis.set().lacks_bandwidth) {
    forget_tested_parts(coverage);
    coverage.add_untested("the bandwidth of any part, since it measured only round trips");
  }
  return coverage;
}

}  // namespace fabricbench
