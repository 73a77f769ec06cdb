#include <fmt/format.h>

#include <algorithm>

#include "common/text.h"
#include "controller/analysis/passes.h"

namespace fabricbench {
namespace {

// A port that is down is a fault if the agent was told to use it, or most nodes have it up.
void compare_ports(Analysis& analysis) {
  std::map<std::string, std::map<std::string, bool>> up_by_port;
  for (const pb::Task& task : analysis.run().tasks()) {
    for (const pb::PartTelemetry& part : task.telemetry()) {
      if (const auto link = lookup(part.before().states(), "link")) {
        up_by_port[part.part()].try_emplace(part.node(), true).first->second &= *link == "up";
      }
    }
  }
  for (const auto& [port, nodes] : up_by_port) {
    const size_t up = std::ranges::count_if(nodes, [](const auto& node) { return node.second; });
    for (const auto& [node, is_up] : nodes) {
      const bool chosen = std::ranges::count(analysis.inventory(node).interfaces(), port) > 0;
      if (!is_up && (chosen || 2 * up >= nodes.size())) {
        analysis.blame(
            linked_part(pb::FINDING_KIND_NIC, node, port),
            {.severity = pb::SEVERITY_FAIL,
             .summary = chosen ? "the link is down"
                               : "the link is down, and it is up on " + count_of(up, "other node"),
             .action = kCableAction});
      }
    }
  }
}

// NCCL falls back to TCP without a word, at a small share of the speed.
void examine_transport(Analysis& analysis, const pb::Task& task) {
  for (const pb::Rank& rank : task.rank_details()) {
    const auto& nics = analysis.inventory(rank.node()).nics();
    const auto was_meant = [&](const pb::Nic& nic) {
      return is_rdma(nic) && nic.up() && (!rank.has_interface() || rank.interface() == nic.name());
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
    analysis.blame(
        some_have_it ? linked_part(pb::FINDING_KIND_CONFIG, rank->node(), "gpudirect") : everywhere,
        {.severity = some_have_it ? pb::SEVERITY_DEGRADED : pb::SEVERITY_INFO,
         .summary = some_have_it ? fmt::format("NCCL did not use GPUDirect RDMA between {} and {}",
                                               rank->device(), rank->interface())
                                 : "NCCL did not use GPUDirect RDMA on any node",
         .action = "Check nvidia-peermem or DMA-BUF support, PCIe ACS, and NCCL_NET_GDR_LEVEL.",
         .task = task->id()});
  }
}

}  // namespace

void examine_rails(Analysis& analysis) {
  for (const pb::Task& task : analysis.run().tasks()) {
    examine_transport(analysis, task);
  }
  compare_ports(analysis);
  examine_gpudirect(analysis);
}

}  // namespace fabricbench
