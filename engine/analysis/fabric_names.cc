#include "engine/analysis/fabric_names.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/host_list.h"

namespace fabricbench {
namespace {

std::vector<std::string> names_of(const Layout& layout, const std::vector<int>& nodes) {
  std::vector<std::string> names;
  names.reserve(nodes.size());
  for (const int node : nodes) {
    names.push_back(layout.node(node).name());
  }
  return names;
}

std::vector<int> nodes_running(const Layout& layout, int software) {
  std::vector<int> nodes;
  for (int node = 0; node < layout.node_count(); ++node) {
    if (layout.software(node) == software) {
      nodes.push_back(node);
    }
  }
  return nodes;
}

Part link_between(const Layout& layout, int a, int b, std::optional<int> rail) {
  std::vector<int> nodes = layout.switches()[a].nodes;
  std::ranges::copy(layout.switches()[b].nodes, std::back_inserter(nodes));
  const bool own_names = rail && layout.switches()[a].name_by_rail.contains(*rail);
  return {
      pb::FINDING_KIND_UPLINK,
      switch_name(layout, a, own_names ? rail : std::nullopt) + "-" + switch_name(layout, b, rail),
      names_of(layout, nodes)};
}

// Up to `count` nodes that are proven on that rail, nearest first.
void add_healthy_nodes(const Diagnosis& diagnosis, int near, int rail, size_t count,
                       std::set<int>& nodes) {
  const int total = diagnosis.layout().node_count();
  for (int step = 1; step < 2 * total && count > 0; ++step) {
    const int node = near + (step % 2 == 1 ? (step + 1) / 2 : -step / 2);
    if (node >= 0 && node < total && diagnosis.is_proven(node, rail) && nodes.insert(node).second) {
      --count;
    }
  }
}

}  // namespace

std::string switch_name(const Layout& layout, int group, std::optional<int> rail) {
  const SwitchGroup& entry = layout.switches()[group];
  if (!rail || layout.rail_count() == 1) {
    return entry.name;
  }
  return lookup(entry.name_by_rail, *rail).value_or(entry.name + "/" + layout.rail(*rail).name);
}

Part name_part(const Diagnosis& diagnosis, const FabricPart& part, bool on_all_rails,
               bool by_load) {
  const Layout& layout = diagnosis.layout();
  const auto rail = on_all_rails || part.rail == kNone ? std::nullopt : std::optional(part.rail);
  switch (part.kind) {
    case FabricPartKind::path:
      return by_load ? link_between(layout, part.a, part.b, rail)
                     : group_part(names_of(layout, {part.a, part.b}));
    case FabricPartKind::port: {
      const std::string& node = layout.node(part.a).name();
      // A log does not say which NIC it used.
      return !rail || diagnosis.set().rules.imported
                 ? device_part(node, "host")
                 : Part{pb::FINDING_KIND_NIC,
                        node + "/" + layout.port(part.a, part.rail)->interface(),
                        {node}};
    }
    case FabricPartKind::uplink:
      return {pb::FINDING_KIND_UPLINK, switch_name(layout, part.a, rail) + "/uplink",
              names_of(layout, layout.switches()[part.a].nodes)};
    case FabricPartKind::switches:
      return {pb::FINDING_KIND_SWITCH, switch_name(layout, part.a, rail),
              names_of(layout, layout.switches()[part.a].nodes)};
    case FabricPartKind::software: {
      const auto one = nodes_running(layout, part.a);
      const auto other = nodes_running(layout, part.b);
      const auto fewer = names_of(layout, one.size() < other.size() ? one : other);
      return {pb::FINDING_KIND_CONFIG, compress_host_list(fewer) + "/versions", fewer};
    }
    case FabricPartKind::boundary: {
      const auto names = names_of(layout, diagnosis.group_of(part.a, part.rail));
      return {pb::FINDING_KIND_UPLINK, compress_host_list(names) + "/uplink", names};
    }
    case FabricPartKind::rail:
      break;
  }
  const bool named = rail && !layout.rail(*rail).name.empty();
  return {pb::FINDING_KIND_RAIL, named ? layout.rail(*rail).name : "all rails", {}};
}

std::string fabric_action(const Blame& blame, pb::FindingKind kind, bool imported) {
  switch (kind) {
    case pb::FINDING_KIND_NIC:
      return "Reseat or replace that cable and its transceivers. If it stays, try another switch "
             "port, and then replace the NIC.";
    case pb::FINDING_KIND_GPU_LINK:
      return "Reseat the GPU and its riser, and check the slot's PCIe settings.";
    case pb::FINDING_KIND_NODE:
      return imported ? "Drain the node, and run the fabric suite on it to find the NIC."
                      : "Drain the node. Check what its NICs share: PCIe switches, BIOS, IOMMU and "
                        "ACS settings, firmware, and other load on the host.";
    case pb::FINDING_KIND_SWITCH:
      return "Check the switch: its log, temperature, firmware and port counters. Its nodes need "
             "no "
             "repair.";
    case pb::FINDING_KIND_UPLINK:
      return blame.by_load ? "Look for uplinks that are down or at a lower speed, then at routing "
                             "and other tenants' traffic. The nodes need no repair."
                           : "Check the uplink cables and the speed and errors of their ports. The "
                             "nodes need no repair.";
    case pb::FINDING_KIND_RAIL:
      return "Check what the rail's links share: port speed, MTU, congestion control, firmware and "
             "other traffic. Drain no node.";
    case pb::FINDING_KIND_CONFIG:
      return "Give all nodes the same driver, libraries and network plugin.";
    default:
      return "Drain neither node. Trace the route between them, and check the switch ports on it.";
  }
}

std::string reproducing_command(const Diagnosis& diagnosis, const Blame& blame, const Part& part) {
  const Layout& layout = diagnosis.layout();
  const Hypothesis& first = *blame.hypotheses.front();
  std::set<int> nodes;
  for (const int index :
       std::span(first.support).first(std::min<size_t>(first.support.size(), 3))) {
    for (const int flow : blame.by_load ? diagnosis.loads()[index].flows : std::vector{index}) {
      nodes.insert({diagnosis.probes()[flow].a, diagnosis.probes()[flow].b});
    }
  }
  add_healthy_nodes(diagnosis, *nodes.rbegin(), std::max(0, blame.part.rail), 2, nodes);
  std::vector<std::string> names = names_of(layout, to_vector(nodes));
  // A switch needs all of its nodes, and its partner's, to be loaded again.
  if (blame.by_load) {
    std::ranges::copy(part.nodes, std::back_inserter(names));
  }
  // Larger parts are judged against the other rails.
  const bool one_rail = !is_composite(blame.part) && !blame.by_load && layout.rail_count() > 1 &&
                        blame.hypotheses.size() == 1;
  const bool that_pair = blame.part.kind == FabricPartKind::path && !blame.by_load;
  return fmt::format("fabricbench run fabric --nodes '{}'{}{}", compress_host_list(names),
                     one_rail ? fmt::format(" --set rail={}", blame.part.rail) : "",
                     that_pair ? " --set exhaustive=true" : "");
}

}  // namespace fabricbench
