#include "engine/analysis/fabric_names.h"

#include <algorithm>

#include "common/host_list.h"
#include "domain/device_name.h"

namespace fabricbench {
namespace {

std::vector<int> nodes_running(const FabricMap& map, int software) {
  std::vector<int> nodes;
  for (int node = 0; node < map.node_count(); ++node) {
    if (map.software(node) == software) {
      nodes.push_back(node);
    }
  }
  return nodes;
}

// "leaf1-leaf2". A rail that is not in the switches' own names is given once, at the end.
Part link_between(const FabricMap& map, int a, int b, int rail) {
  std::vector<int> nodes = map.switches()[a].nodes;
  std::ranges::copy(map.switches()[b].nodes, std::back_inserter(nodes));
  const int rail_of_first = map.switches()[a].name_by_rail.contains(rail) ? rail : kNone;
  return {pb::FINDING_KIND_UPLINK,
          switch_name(map, a, rail_of_first) + "-" + switch_name(map, b, rail),
          node_names(map, nodes)};
}

Part name_port(const Diagnosis& diagnosis, int node, int rail) {
  const std::string& name = diagnosis.map().node(node).name();
  // A log does not say which NIC it used.
  if (rail == kNone || diagnosis.rules().imported) {
    return device_part(name, kHostDevice);
  }
  return linked_part(pb::FINDING_KIND_NIC, name, diagnosis.map().port(node, rail)->interface());
}

// The smaller side is the one that is named.
Part name_software(const FabricMap& map, const FabricPart& part) {
  const auto one = nodes_running(map, part.a);
  const auto other = nodes_running(map, part.b);
  const auto fewer = node_names(map, one.size() < other.size() ? one : other);
  return {pb::FINDING_KIND_CONFIG, compress_host_list(fewer) + "/versions", fewer};
}

// The uplink of a sibling switch, if nothing tells that from the uplink that is blamed.
std::optional<FabricPart> indistinct_uplink(const FabricMap& map, const Blame& blame) {
  if (blame.part.kind != FabricPartKind::uplink) {
    return std::nullopt;
  }
  for (const FabricPart& other : blame.alternatives()) {
    if (other.kind == FabricPartKind::uplink &&
        map.switches()[other.a].parent == map.switches()[blame.part.a].parent) {
      return other;
    }
  }
  return std::nullopt;
}

PartNaming naming_of(const Blame& blame) {
  return {.on_all_rails = blame.on_all_rails,
          .path_joins_switches = blame.shown_by == ShownBy::loads};
}

}  // namespace

std::vector<std::string> node_names(const FabricMap& map, const std::vector<int>& nodes) {
  std::vector<std::string> names;
  names.reserve(nodes.size());
  for (const int node : nodes) {
    names.push_back(map.node(node).name());
  }
  return names;
}

std::string switch_name(const FabricMap& map, int group, int rail) {
  const SwitchGroup& entry = map.switches()[group];
  if (rail == kNone || map.rail_count() == 1) {
    return entry.name;
  }
  return lookup(entry.name_by_rail, rail).value_or(entry.name + "/" + map.rail(rail).name);
}

std::string uplink_name(const FabricMap& map, int group, int rail) {
  return switch_name(map, group, rail) + "/uplink";
}

Part name_part(const Diagnosis& diagnosis, const FabricPart& part, const PartNaming& naming) {
  const FabricMap& map = diagnosis.map();
  const int rail = naming.on_all_rails ? kNone : part.rail;
  switch (part.kind) {
    case FabricPartKind::path:
      return naming.path_joins_switches ? link_between(map, part.a, part.b, rail)
                                        : group_part(node_names(map, {part.a, part.b}));
    case FabricPartKind::port:
      return name_port(diagnosis, part.a, rail);
    case FabricPartKind::uplink:
      return {pb::FINDING_KIND_UPLINK, uplink_name(map, part.a, rail),
              node_names(map, map.switches()[part.a].nodes)};
    case FabricPartKind::switch_group:
      return {pb::FINDING_KIND_SWITCH, switch_name(map, part.a, rail),
              node_names(map, map.switches()[part.a].nodes)};
    case FabricPartKind::software:
      return name_software(map, part);
    case FabricPartKind::boundary: {
      const auto names = node_names(map, diagnosis.fast_groups().members(part.a, part.rail));
      return {pb::FINDING_KIND_UPLINK, compress_host_list(names) + "/uplink", names};
    }
    case FabricPartKind::rail:
      break;
  }
  const bool has_name = rail != kNone && !map.rail(rail).name.empty();
  return {pb::FINDING_KIND_RAIL, has_name ? map.rail(rail).name : "all rails", {}};
}

Part name_blamed_part(const BlameEvidence& evidence) {
  const Diagnosis& diagnosis = evidence.diagnosis();
  const Blame& blame = evidence.blame();
  const FabricPart& part = blame.part;
  if (evidence.is_gpu_link()) {
    const Probe& probe = *evidence.probes().front();
    const pb::Rank& rank = probe.task->rank_details(probe.a == part.a ? 0 : 1);
    return linked_part(pb::FINDING_KIND_GPU_LINK, diagnosis.map().node(part.a).name(),
                       rank.device());
  }
  // Two uplinks that nothing tells apart are named as the one link between their switches.
  if (const auto other = indistinct_uplink(diagnosis.map(), blame)) {
    return name_part(diagnosis, path_part(part.a, other->a, part.rail),
                     {.on_all_rails = blame.on_all_rails, .path_joins_switches = true});
  }
  return name_part(diagnosis, part, naming_of(blame));
}

std::vector<Part> name_alternatives(const BlameEvidence& evidence) {
  const Diagnosis& diagnosis = evidence.diagnosis();
  const Blame& blame = evidence.blame();
  std::vector<Part> parts;
  // Where the link between two switches is named, each of its uplinks is an alternative.
  if (indistinct_uplink(diagnosis.map(), blame)) {
    parts.push_back(name_part(diagnosis, blame.part, naming_of(blame)));
  }
  for (const FabricPart& alternative : blame.alternatives()) {
    parts.push_back(name_part(diagnosis, alternative, naming_of(blame)));
  }
  // With one rail, nothing tells a NIC from its node.
  if (diagnosis.map().rail_count() == 1 &&
      name_blamed_part(evidence).kind == pb::FINDING_KIND_NIC) {
    parts.push_back(device_part(diagnosis.map().node(blame.part.a).name(), kHostDevice));
  }
  return parts;
}

}  // namespace fabricbench
