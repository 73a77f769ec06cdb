#include <fmt/format.h>

#include <algorithm>

#include "common/host_list.h"
#include "common/text.h"
#include "domain/inventory_terms.h"
#include "engine/analysis/configuration.h"
#include "engine/analysis/passes.h"
#include "engine/analysis/rail_inventory.h"
#include "engine/fabric/rail_matching.h"

namespace fabricbench {
namespace {

// In a fleet whose ports have many names, `fabricbench nodes` gives the rest.
constexpr size_t kLeftOutLinesForAReason = 4;

// A rail that few nodes have gets no number in a diagnosis.
void report_unprobed_rails(Analysis& analysis) {
  std::set<std::string> probed;
  for (const pb::Task& task : analysis.run().tasks()) {
    if (task.has_rail() && !task.controls().has_rail()) {
      probed.insert(task.nodes().begin(), task.nodes().end());
    }
  }
  std::vector<const pb::Node*> nodes;
  for (const pb::Node& node : analysis.run().manifest().nodes()) {
    if (probed.contains(node.name())) {
      nodes.push_back(&node);
    }
  }
  if (nodes.empty()) {
    return;
  }
  const pb::Node& model = model_node(nodes);
  std::map<std::string, std::vector<std::string>> nodes_by_port;
  for (const pb::Node* node : nodes) {
    const RailMatch match = match_rails(*node, model);
    for (const pb::Rail& rail : node->inventory().rails()) {
      if (rail.has_place() && std::ranges::count(match.rails, &rail) == 0) {
        nodes_by_port[rail.interface()].push_back(node->name());
      }
    }
  }
  for (const auto& [port, names] : nodes_by_port) {
    analysis.unmeasured(fmt::format("{} of {} was not probed, since most nodes have no such rail",
                                    port, compress_host_list(names)));
  }
}

// The host's own results must not pass for those of its accelerators.
void report_undriven_accelerators(Analysis& analysis) {
  const pb::Manifest& manifest = analysis.run().manifest();
  const bool chose_cpu = std::ranges::all_of(manifest.job().steps(), [](const pb::Step& step) {
    return step.backend() == pb::BACKEND_CPU;
  });
  // By the accelerators, and by whether they are all that the node has.
  std::map<std::pair<std::string, bool>, std::vector<std::string>> groups;
  for (const pb::Node& node : manifest.nodes()) {
    if (!node.inventory().undriven_accelerators().empty()) {
      groups[{describe_undriven_accelerators(node.inventory()),
              node.inventory().backend() == pb::BACKEND_CPU}]
          .push_back(node.name());
    }
  }
  for (const auto& [group, names] : groups) {
    const std::string line = fmt::format("{} has {}, which fabricbench cannot drive",
                                         compress_host_list(names), group.first);
    if (group.second && !chose_cpu) {
      analysis.unmeasured(line + "; to test the host alone, give its agent --backend cpu");
    } else {
      analysis.note(line);
    }
  }
}

// NCCL falls back to TCP without a word, at a small share of the speed.
void examine_transport(Analysis& analysis, const pb::Task& task) {
  for (const pb::Rank& rank : task.rank_details()) {
    const pb::Inventory& inventory = analysis.inventory(rank.node());
    const auto& nics = inventory.nics();
    const auto was_meant = [&](const pb::Nic& nic) {
      return is_rdma(nic) && nic.up() &&
             (!rank.has_interface() || rank.interface() == nic.name()) &&
             std::ranges::count(inventory.left_out_ports(), nic.name(), &pb::LeftOutPort::name) ==
                 0;
    };
    if (task.nodes_size() > 1 && !task.shared_host() &&
        lookup(rank.conditions(), "network") == "Socket" && std::ranges::any_of(nics, was_meant)) {
      analysis.blame(linked_part(pb::FINDING_KIND_CONFIG, rank.node(), "nccl"),
                     {.summary = "NCCL used TCP sockets, though the node has an RDMA port up",
                      .action = "Check libibverbs, access to /dev/infiniband, the memlock limit "
                                "and the NCCL_IB variables.",
                      .task = task.id()});
    }
  }
}

// Without it, every byte stops in host memory. Some GPUs never have it, so it is a fault only where
// other nodes do.
void examine_gpudirect(Analysis& analysis) {
  bool some_have_it = false;
  std::map<std::string, std::pair<const pb::Task*, const pb::Rank*>> lacking;
  for (const pb::Task& task : analysis.run().tasks()) {
    for (const pb::Rank& rank : task.rank_details()) {
      const auto direct =
          rank.has_interface() ? lookup(rank.conditions(), "gpudirect") : std::nullopt;
      some_have_it |= direct == "yes";
      if (direct == "no") {
        lacking.try_emplace(rank.node() + "/" + rank.interface(), &task, &rank);
      }
    }
  }
  std::set<std::string> nodes;
  for (const auto& [port, seen] : lacking) {
    nodes.insert(seen.second->node());
  }
  const Part everywhere{
      .kind = pb::FINDING_KIND_CONFIG, .name = "gpudirect", .nodes = to_vector(nodes)};
  for (const auto& [port, seen] : lacking) {
    const auto& [task, rank] = seen;
    Symptom symptom{
        .severity = pb::SEVERITY_INFO,
        .summary = "NCCL did not use GPUDirect RDMA on any node",
        .action = "Check nvidia-peermem or DMA-BUF support, PCIe ACS, and NCCL_NET_GDR_LEVEL.",
        .task = task->id()};
    if (!some_have_it) {
      analysis.blame(everywhere, symptom);
      return;
    }
    symptom.severity = pb::SEVERITY_DEGRADED;
    symptom.summary = fmt::format("NCCL did not use GPUDirect RDMA between {} and {}",
                                  rank->device(), rank->interface());
    analysis.blame(linked_part(pb::FINDING_KIND_CONFIG, rank->node(), "gpudirect"), symptom);
  }
}

// Left-out ports and cards that may be rails which have died.
void report_possible_rails(Analysis& analysis) {
  const pb::Run& run = analysis.run();
  const bool needs_every_card = run.manifest().job().strict() || !run.fabrics().empty();
  std::map<std::string, std::vector<std::string>> nodes_by_doubt;
  for (const pb::Node* node : present_nodes(run)) {
    if (const auto ports = ports_in_doubt(node->inventory(), pb::PORT_DOUBT_DEAD_OR_SPARE);
        !ports.empty()) {
      nodes_by_doubt[join(ports, ", ") +
                     " is down, and may be a spare or a dead rail, since the GPUs' PCIe switches "
                     "have unequal numbers of live ports; name the rails with NCCL_IB_HCA"]
          .push_back(node->name());
    }
    if (const auto cards = portless_cards(*node);
        needs_every_card && !cards.empty() && node->inventory().interfaces().empty()) {
      nodes_by_doubt[fmt::format("the agent sees no RDMA device for the InfiniBand card at {}; "
                                 "check the driver, or name the rails with --interface",
                                 join(cards, ", "))]
          .push_back(node->name());
    }
  }
  for (const auto& [doubt, names] : nodes_by_doubt) {
    analysis.unmeasured(printable(compress_host_list(names) + ": " + doubt));
  }
}

}  // namespace

void examine_rails(Analysis& analysis) {
  for (const pb::Task& task : analysis.run().tasks()) {
    examine_transport(analysis, task);
  }
  for (const auto& nodes : like_nodes(analysis.run())) {
    find_lost_rails(analysis, nodes);
  }
  examine_gpudirect(analysis);
  report_unprobed_rails(analysis);
  report_possible_rails(analysis);
  report_undriven_accelerators(analysis);
  for (const std::string& line :
       describe_left_out_ports(analysis.run().manifest().nodes(), kLeftOutLinesForAReason)) {
    analysis.note("left out of the rails of " + line);
  }
}

}  // namespace fabricbench
