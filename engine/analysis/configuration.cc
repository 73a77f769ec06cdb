#include "engine/analysis/configuration.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <string_view>

#include "common/host_list.h"
#include "common/text.h"
#include "common/units.h"
#include "domain/device_name.h"
#include "domain/inventory_terms.h"
#include "engine/analysis/findings.h"
#include "engine/analysis/rail_inventory.h"

namespace fabricbench {
namespace {

using Facts = std::map<std::string, std::string>;

// What like nodes should have in common.
Facts shared_facts(const pb::Inventory& inventory) {
  Facts facts = sorted(inventory.versions());
  facts.merge(sorted(inventory.settings()));
  facts.merge(sorted(inventory.environment()));
  facts.erase("CUDA_VISIBLE_DEVICES");
  std::map<std::string, std::set<std::string>> values;
  for (const pb::Gpu& gpu : inventory.gpus()) {
    if (gpu.has_firmware()) {
      values["GPU firmware"].insert(gpu.firmware());
    }
    if (gpu.has_power_limit_w()) {
      values["GPU power limit"].insert(fmt::format("{:.0f} W", gpu.power_limit_w()));
    }
  }
  for (const pb::Nic& nic : inventory.nics()) {
    if (nic.has_firmware() &&
        std::ranges::count(inventory.left_out_ports(), nic.name(), &pb::LeftOutPort::name) == 0) {
      values["NIC firmware"].insert(nic.firmware());
    }
  }
  for (const auto& [name, distinct] : values) {
    facts[name] = join(to_vector(distinct), " and ");
  }
  return facts;
}

// Those, and what is a node's own.
Facts all_facts(const pb::Node& node) {
  const pb::Inventory& inventory = node.inventory();
  Facts facts = shared_facts(inventory);
  facts["the agent"] = node.state() == pb::NODE_STATE_OFFLINE ? "offline" : "connected";
  facts["the backend"] = name_of(inventory.backend());
  facts["the CPU"] =
      fmt::format("{} with {}", inventory.cpu().model(), count_of(inventory.cpu().cores(), "core"));
  facts["the interface list"] = join(to_vector(inventory.interfaces()), ",");
  for (const pb::Gpu& gpu : inventory.gpus()) {
    facts[device_name(gpu)] = gpu.model() + " " + gpu.uuid();
  }
  for (const pb::Nic& nic : inventory.nics()) {
    if (nic.has_speed_gbit_per_s()) {
      facts[nic.name()] = fmt::format("{} at {} Gbit/s", nic.address(), nic.speed_gbit_per_s());
    }
  }
  return facts;
}

std::string fact_or_unset(const Facts& facts, const std::string& name) {
  const std::string value = lookup(facts, name).value_or("");
  return value.empty() ? "unset" : value;
}

using LikeNodes = std::vector<const pb::Node*>;

void compare_facts(const LikeNodes& nodes, std::vector<pb::Finding>& findings) {
  std::vector<Facts> facts;
  std::set<std::string> names;
  for (const pb::Node* node : nodes) {
    for (const auto& [name, value] : facts.emplace_back(shared_facts(node->inventory()))) {
      names.insert(name);
    }
  }
  for (const std::string& name : names) {
    std::vector<std::string> values;
    std::map<std::string, std::vector<std::string>> nodes_by_value;
    for (size_t i = 0; i < nodes.size(); ++i) {
      nodes_by_value[values.emplace_back(fact_or_unset(facts[i], name))].push_back(
          nodes[i]->name());
    }
    const std::string usual = most_common(values);
    for (const auto& [value, odd] : nodes_by_value) {
      if (value != usual) {
        findings.push_back(make_finding(
            {.kind = pb::FINDING_KIND_CONFIG, .name = compress_host_list(odd), .nodes = odd},
            {.severity = pb::SEVERITY_INFO,
             .summary =
                 fmt::format("{} is {} on {}, and {} on {}", name, value, compress_host_list(odd),
                             usual, compress_host_list(nodes_by_value.at(usual))),
             .action = "Make the nodes alike, unless the difference is meant."}));
      }
    }
  }
}

void check_gpus(const LikeNodes& nodes, const pb::Job& job, std::vector<pb::Finding>& findings) {
  std::vector<std::uint32_t> counts;
  for (const pb::Node* node : nodes) {
    counts.push_back(node->inventory().gpus_size());
  }
  const std::uint32_t expected =
      job.has_gpus_per_node() ? job.gpus_per_node() : most_common(counts);
  for (const pb::Node* node : nodes) {
    const Part part{.kind = pb::FINDING_KIND_CONFIG, .name = node->name(), .nodes = {node->name()}};
    const auto count = static_cast<std::uint32_t>(node->inventory().gpus_size());
    if (const auto problem = lookup(node->inventory().backend_problems(), "cuda")) {
      // Its tasks are skipped, which already rules out a pass; the cause may be our own set-up.
      findings.push_back(make_finding(
          part,
          {.severity = pb::SEVERITY_INFO,
           .summary = fmt::format("the GPUs of {} cannot be used: {}", node->name(), *problem),
           .action = "Remove the cause that is named; the agent tries the GPUs again before each "
                     "run. To test the host alone, use --backend cpu."}));
    } else if (count < expected &&
               (job.has_gpus_per_node() || !node->inventory().gpus_restricted())) {
      findings.push_back(make_finding(
          part,
          {.severity = pb::SEVERITY_FAIL,
           .summary = fmt::format("{} has {} of {} GPUs", node->name(), count, expected),
           .action =
               "Look for the missing GPU with lspci and in the kernel log, and reboot the node."}));
    }
  }
}

}  // namespace

std::vector<const pb::Node*> present_nodes(const pb::Run& run) {
  std::set<std::string_view> heard_from;
  for (const pb::Task& task : run.tasks()) {
    for (const pb::PartTelemetry& part : task.telemetry()) {
      heard_from.insert(part.node());
    }
  }
  std::vector<const pb::Node*> nodes;
  for (const pb::Node& node : run.manifest().nodes()) {
    if (node.has_inventory() &&
        (node.state() != pb::NODE_STATE_OFFLINE || heard_from.contains(node.name()))) {
      nodes.push_back(&node);
    }
  }
  return nodes;
}

std::vector<LikeNodes> like_nodes(const pb::Run& run) {
  std::map<std::string, LikeNodes> kinds;
  for (const pb::Node* node : present_nodes(run)) {
    const pb::Inventory& inventory = node->inventory();
    kinds[inventory.gpus().empty() ? name_of(inventory.backend()) + inventory.cpu().model()
                                   : inventory.gpus(0).model()]
        .push_back(node);
  }
  std::vector<LikeNodes> groups;
  groups.reserve(kinds.size());
  for (auto& [kind, nodes] : kinds) {
    groups.push_back(std::move(nodes));
  }
  return groups;
}

std::vector<pb::Finding> configuration_findings(const pb::Run& run) {
  const pb::Manifest& manifest = run.manifest();
  std::vector<pb::Finding> findings;
  for (const LikeNodes& nodes : like_nodes(run)) {
    check_gpus(nodes, manifest.job(), findings);
    std::ranges::move(slow_rail_findings(nodes, manifest.topology()), std::back_inserter(findings));
    compare_facts(nodes, findings);
  }
  return findings;
}

std::string describe_undriven_accelerators(const pb::Inventory& inventory) {
  std::map<std::string, int> counts;
  for (const std::string& model : inventory.undriven_accelerators()) {
    ++counts[printable(model)];
  }
  std::vector<std::string> models;
  models.reserve(counts.size());
  for (const auto& [model, count] : counts) {
    models.push_back(fmt::format("{} x {}", model, count));
  }
  return join(models, " and ");
}

std::vector<std::string> node_changes(const pb::Node& before, const pb::Node& after) {
  const Facts then = all_facts(before);
  const Facts now = all_facts(after);
  Facts either = then;
  either.insert(now.begin(), now.end());
  either.erase("the agent");
  std::vector<std::string> changes;
  for (const auto& [name, value] : either) {
    if (fact_or_unset(then, name) != fact_or_unset(now, name)) {
      changes.push_back(fmt::format("{}{} went from {} to {}",
                                    name == "driver" || name == "kernel" ? "the " : "", name,
                                    fact_or_unset(then, name), fact_or_unset(now, name)));
    }
  }
  return changes;
}

std::vector<std::string> manifest_differences(const pb::Manifest& before,
                                              const pb::Manifest& after) {
  std::vector<std::string> lines;
  if (before.version() != after.version() || before.commit() != after.commit()) {
    lines.push_back(fmt::format("the controller was {} ({}) and is now {} ({})", before.version(),
                                before.commit(), after.version(), after.commit()));
  }
  std::map<std::string, std::pair<Facts, Facts>> facts_by_node;
  for (const pb::Node& node : before.nodes()) {
    facts_by_node[node.name()].first = all_facts(node);
  }
  for (const pb::Node& node : after.nodes()) {
    facts_by_node[node.name()].second = all_facts(node);
  }
  std::map<std::string, std::vector<std::string>> nodes_by_change;
  for (const auto& [node, facts] : facts_by_node) {
    const auto& [then, now] = facts;
    if (then.empty() || now.empty()) {
      nodes_by_change[then.empty() ? "added" : "left out"].push_back(node);
      continue;
    }
    Facts either = then;
    either.insert(now.begin(), now.end());
    for (const auto& [name, value] : either) {
      if (fact_or_unset(then, name) != fact_or_unset(now, name)) {
        nodes_by_change[fmt::format("{} was {} and is now {}", name, fact_or_unset(then, name),
                                    fact_or_unset(now, name))]
            .push_back(node);
      }
    }
  }
  for (const auto& [change, nodes] : nodes_by_change) {
    lines.push_back(compress_host_list(nodes) + ": " + change);
  }
  return lines;
}

}  // namespace fabricbench
