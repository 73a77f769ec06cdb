#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <map>
#include <set>
#include <unordered_map>

#include "common/host_list.h"
#include "common/text.h"
#include "domain/inventory_terms.h"
#include "engine/analysis/rail_inventory.h"
#include "engine/fabric/rail_matching.h"

namespace fabricbench {
namespace {

constexpr const char* kMissingCardAction =
    "Look for the card with lspci and ibstat, and in the kernel log. If the node is meant to be "
    "built this way, name its rails with the agent's --interface.";
constexpr const char* kCommonOutageAction =
    "Check the rail's switch and the subnet manager first, and then the cable. If the port is not "
    "meant to be cabled, name the rails with NCCL_IB_HCA or the agent's --interface.";

int count_rdma_rails(const pb::Node& node) {
  return static_cast<int>(std::ranges::count_if(
      node.inventory().rails(), [&](const pb::Rail& rail) { return is_rdma_rail(node, rail); }));
}

// A server with 4 or 8 GPUs has a rail for each, or for each two or four. A number in between means
// that some are gone, unless the site's own list is that short.
bool lacks_a_rail_for_some_gpus(const pb::Node& node) {
  const auto gpus = static_cast<unsigned>(node.inventory().gpus_size());
  const auto rails = static_cast<unsigned>(count_rdma_rails(node));
  const std::string listed = lookup(node.inventory().environment(), "NCCL_IB_HCA").value_or("");
  const bool is_meant =
      listed.starts_with('^')
          ? rails + ports_in_doubt(node.inventory(), pb::PORT_DOUBT_EXCLUDED_RAIL).size() >= gpus
          : split(listed, ",").size() == rails;
  return gpus >= 4 && std::has_single_bit(gpus) && 2 * rails > gpus && rails < gpus && !is_meant;
}

// A node that has fallen back on another card is no model for the rest.
const pb::Node& sound_model(std::vector<const pb::Node*> nodes,
                            const std::map<std::string, std::vector<std::string>>& dead_ports) {
  if (dead_ports.size() < nodes.size()) {
    std::erase_if(nodes, [&](const pb::Node* node) { return dead_ports.contains(node->name()); });
  }
  return model_node(nodes);
}

class LostRails {
 public:
  LostRails(Analysis& analysis, const std::vector<const pb::Node*>& nodes)
      : analysis_(analysis),
        dead_idle_ports_(idle_ports_live_elsewhere(nodes)),
        shared_layouts_(nodes_with_a_shared_layout(nodes)),
        model_(sound_model(nodes, dead_idle_ports_)) {
    for (const pb::Node* node : nodes) {
      members_.push_back({.node = node, .match = match_rails(*node, model_)});
      links_[node->name()];
    }
    for (const pb::Task& task : analysis.run().tasks()) {
      for (const pb::PartTelemetry& part : task.telemetry()) {
        const auto link = lookup(part.before().states(), "link");
        if (const auto own = links_.find(part.node()); link && own != links_.end()) {
          own->second.try_emplace(part.part(), true).first->second &= *link == "up";
        }
      }
    }
    for (int position = 0; position < model_.inventory().rails_size(); ++position) {
      tally(position);
    }
  }

  void report() {
    std::map<int, std::vector<std::string>> short_of_topology;
    for (const Member& member : members_) {
      const pb::Node& node = *member.node;
      report_down_ports(member);
      report_vanished_interfaces(node);
      if (!has_chosen_rails(node) || !node.inventory().interfaces().empty()) {
        continue;
      }
      if (report_dead_idle_ports(node) || report_absent_ports(node)) {
        continue;
      }
      report_short_stripes(node);
      const int own = count_rdma_rails(node);
      const bool is_short =
          own > 0 && own < declared_rails() && !node.inventory().gpus_restricted();
      if (!report_missing_rails(member) && is_short && !report_supposed_spares(node)) {
        short_of_topology[own].push_back(node.name());
      }
    }
    for (const auto& [shortfall, names] : pools_) {
      analysis_.unmeasured(fmt::format(
          "{} each have {}; they may be built that way or have lost cards, so test them apart, or "
          "name their rails with NCCL_IB_HCA or --interface",
          compress_host_list(to_vector(names)), shortfall));
    }
    for (const auto& [ports, names] : nodes_by_absent_ports_) {
      analysis_.note(printable(fmt::format("NCCL_IB_HCA names {}, which is not on {}", ports,
                                           compress_host_list(names))));
    }
    // No node shows that the topology is right, so none is blamed.
    for (const auto& [count, names] : short_of_topology) {
      analysis_.unmeasured(fmt::format("the topology has {}, but {} has {}",
                                       count_of(declared_rails(), "rail"),
                                       compress_host_list(names), count));
    }
  }

 private:
  struct Member {
    const pb::Node* node;
    RailMatch match;
  };
  // Of one rail, over all nodes.
  struct Tally {
    size_t up = 0;
    size_t down = 0;
  };

  int declared_rails() const { return analysis_.run().manifest().topology().rails_size(); }

  // What the tasks saw is the later word. A port that went down during one is link_health's.
  bool is_down(const pb::Node& node, const std::string& port) const {
    const pb::Nic* nic = nic_named(node, port);
    return !lookup(links_.at(node.name()), port).value_or(nic == nullptr || nic->up());
  }

  void tally(int position) {
    Tally& counts = tallies_.emplace_back();
    for (const Member& member : members_) {
      if (const pb::Rail* rail = member.match.rails[position]) {
        ++(is_down(*member.node, rail->interface()) ? counts.down : counts.up);
      }
    }
  }

  void report_down_ports(const Member& member) {
    const pb::Node& node = *member.node;
    const bool is_listed = !node.inventory().interfaces().empty();
    for (const pb::Rail& rail : node.inventory().rails()) {
      const size_t position =
          std::ranges::find(member.match.rails, &rail) - member.match.rails.begin();
      const Tally counts = position < tallies_.size() ? tallies_[position] : Tally();
      // An older agent's list includes spare ports, which are down on most nodes.
      const bool is_meant_to_be_up =
          has_chosen_rails(node) ||
          (member.match.is_certain && counts.up >= counts.down && counts.up > 0);
      if (!is_listed && !(is_rdma_rail(node, rail) && is_meant_to_be_up)) {
        continue;
      }
      for (const std::string& port : ports_of(rail)) {
        if (is_down(node, port)) {
          blame_down_port(node, port, counts);
        }
      }
    }
  }

  void blame_down_port(const pb::Node& node, const std::string& port, const Tally& counts) {
    Symptom symptom{
        .severity = pb::SEVERITY_FAIL, .summary = "the link is down", .action = kCableAction};
    if (counts.down > std::max<size_t>(1, counts.up)) {
      symptom.summary += ", as it is on " + count_of(counts.down - 1, "other node");
      symptom.action = kCommonOutageAction;
    } else if (counts.up > 0 && node.inventory().interfaces().empty()) {
      symptom.summary += ", and it is up on " + count_of(counts.up, "other node");
    }
    analysis_.blame(linked_part(pb::FINDING_KIND_NIC, node.name(), port), symptom);
  }

  // A missing part is never given a name that one of the node's sound ports now has.
  void blame_missing(const pb::Node& node, const std::string& name, const std::string& summary) {
    const bool is_free = !name.empty() && nic_named(node, name) == nullptr;
    analysis_.blame(
        linked_part(pb::FINDING_KIND_NIC, node.name(), is_free ? name : "rails"),
        {.severity = pb::SEVERITY_FAIL, .summary = summary, .action = kMissingCardAction});
  }

  void report_vanished_interfaces(const pb::Node& node) {
    for (const std::string& name : node.inventory().interfaces()) {
      if (std::ranges::none_of(node.inventory().rails(), [&](const pb::Rail& rail) {
            return std::ranges::count(ports_of(rail), name) > 0;
          })) {
        blame_missing(node, name, "it is missing, though the agent's --interface names it");
      }
    }
  }

  bool report_dead_idle_ports(const pb::Node& node) {
    const auto ports = lookup(dead_idle_ports_, node.name());
    for (const std::string& port : ports.value_or(std::vector<std::string>())) {
      analysis_.blame(linked_part(pb::FINDING_KIND_NIC, node.name(), port),
                      {.severity = pb::SEVERITY_FAIL,
                       .summary = "the link is down, and it is up on another node",
                       .action = kCableAction});
    }
    return ports.has_value();
  }

  // True if it blamed any. One list may serve nodes of several kinds, so a node that has a rail for
  // each GPU, or is built like another, is not held to it.
  bool report_absent_ports(const pb::Node& node) {
    const pb::Inventory& inventory = node.inventory();
    const std::vector<std::string> ports = ports_in_doubt(inventory, pb::PORT_DOUBT_ABSENT);
    if (ports.empty()) {
      return false;
    }
    if (shared_layouts_.contains(node.name()) || inventory.gpus_restricted() ||
        count_rdma_rails(node) == declared_rails() ||
        (!inventory.gpus().empty() && count_rdma_rails(node) >= inventory.gpus_size())) {
      nodes_by_absent_ports_[join(ports, ", ")].push_back(node.name());
      return false;
    }
    for (const std::string& port : ports) {
      blame_missing(node, port, "it is missing, though NCCL_IB_HCA names it");
    }
    return true;
  }

  // Nodes that are short in the same way may be a pool that was built so. True if the node is taken
  // for one of those, which needs that nothing else shows a loss. Nobody builds a server with a
  // rail for every GPU but one.
  bool excuse_as_pool(const pb::Node& node, const std::string& shortfall) {
    const int own = count_rdma_rails(node);
    if (!shared_layouts_.contains(node.name()) || own < declared_rails() ||
        !portless_cards(node).empty() ||
        (lacks_a_rail_for_some_gpus(node) && own + 1 == node.inventory().gpus_size())) {
      return false;
    }
    pools_[shortfall].insert(node.name());
    return true;
  }

  bool excuse_as_pool(const pb::Node& node, int wanted) {
    return excuse_as_pool(node, fmt::format("{} of {} rails", count_rdma_rails(node), wanted));
  }

  void report_short_stripes(const pb::Node& node) {
    const auto count_ports = [](const pb::Node& owner) {
      int ports = 0;
      for (const pb::Rail& rail : owner.inventory().rails()) {
        ports += rail.ports_size();
      }
      return ports;
    };
    const auto& rails = node.inventory().rails();
    const int widest = std::ranges::max_element(rails, {}, &pb::Rail::ports_size)->ports_size();
    const int expected = std::max(widest * rails.size(), count_ports(model_));
    if (widest <= 1 || count_ports(node) >= expected) {
      return;
    }
    const bool is_uneven = count_ports(node) < widest * rails.size();
    if (is_uneven ||
        !excuse_as_pool(node, fmt::format("{} of {} ports", count_ports(node), expected))) {
      blame_missing(node, "",
                    fmt::format("a port is missing: the rails of {} have {} of {} ports",
                                node.name(), count_ports(node), expected));
    }
  }

  // Ports that the agent took for spares are dead rails if they make up the topology's number.
  bool report_supposed_spares(const pb::Node& node) {
    const pb::Nic& sample =
        *nic_of(node, *std::ranges::find_if(node.inventory().rails(), [&](const pb::Rail& rail) {
                  return is_rdma_rail(node, rail);
                }));
    std::vector<std::string> ports;
    for (const pb::LeftOutPort& port : node.inventory().left_out_ports()) {
      const pb::Nic* nic = nic_named(node, port.name());
      if (nic != nullptr && !nic->up() && nic->kind() == sample.kind() &&
          nic->card() == sample.card()) {
        ports.push_back(port.name());
      }
    }
    if (count_rdma_rails(node) + std::ssize(ports) != declared_rails()) {
      return false;
    }
    for (const std::string& port : ports) {
      blame_down_port(node, port, {});
    }
    return true;
  }

  // The node's port that is where the model has this rail, but was left out.
  const pb::Nic* port_in_place_of(const Member& member, const pb::Rail& expected) const {
    const pb::Nic& wanted = *nic_of(model_, expected);
    for (const pb::LeftOutPort& port : member.node->inventory().left_out_ports()) {
      const pb::Nic* nic = nic_named(*member.node, port.name());
      if (nic != nullptr && is_rdma(*nic) && nic->pci_address() == wanted.pci_address() &&
          (wanted.has_pci_address() || nic->name() == wanted.name())) {
        return nic;
      }
    }
    return nullptr;
  }

  void report_missing_rail(const Member& member, int position, const std::string& shortfall) {
    const pb::Node& node = *member.node;
    const pb::Rail& expected = model_.inventory().rails(position);
    const pb::Nic* port = port_in_place_of(member, expected);
    if (port != nullptr && !port->up()) {
      blame_down_port(node, port->name(), tallies_[position]);
    } else if (port == nullptr) {
      if (excuse_as_pool(node, count_rdma_rails(model_))) {
        return;
      }
      blame_missing(node, expected.interface(),
                    fmt::format("rail {} is missing, which on {} is {} ({}); {}", position,
                                model_.name(), expected.interface(), expected.place(), shortfall));
    } else if (port->speed_gbit_per_s() < expected.speed_gbit_per_s()) {
      analysis_.blame(
          linked_part(pb::FINDING_KIND_CONFIG, node.name(), port->name()),
          {.summary = fmt::format("the link runs at {} Gbit/s, and at {} on other nodes",
                                  port->speed_gbit_per_s(), expected.speed_gbit_per_s()),
           .action = kCableAction});
    } else {
      analysis_.note(fmt::format("{} leaves out {}, which is a rail on {}", node.name(),
                                 port->name(), model_.name()));
    }
  }

  // True if the node has fewer rails than there is evidence that it should.
  bool report_missing_rails(const Member& member) {
    const pb::Node& node = *member.node;
    const pb::Inventory& inventory = node.inventory();
    const int own = count_rdma_rails(node);
    const int expected = has_chosen_rails(model_) ? count_rdma_rails(model_) : 0;
    // A host with neither GPUs nor RDMA may just be of another sort, such as a login node.
    if (inventory.gpus_restricted() ||
        (inventory.gpus().empty() && std::ranges::none_of(inventory.nics(), is_rdma))) {
      return false;
    }
    const auto shortfall = [&](int wanted) {
      return fmt::format("{} has {} of {} rails", node.name(), own, wanted);
    };
    if (own >= expected || (declared_rails() > 0 && own >= declared_rails())) {
      const bool is_short = lacks_a_rail_for_some_gpus(node) && own != declared_rails();
      if (is_short && !excuse_as_pool(node, inventory.gpus_size())) {
        blame_missing(node, "", "a rail is missing: " + shortfall(inventory.gpus_size()));
      }
      return is_short;
    }
    if (!member.match.is_certain || own == 0) {
      if (!excuse_as_pool(node, expected)) {
        blame_missing(node, "", "a rail is missing: " + shortfall(expected));
      }
      return true;
    }
    for (int position = 0; position < model_.inventory().rails_size(); ++position) {
      if (member.match.rails[position] == nullptr &&
          is_rdma_rail(model_, model_.inventory().rails(position))) {
        report_missing_rail(member, position, shortfall(expected));
      }
    }
    return true;
  }

  Analysis& analysis_;
  std::map<std::string, std::vector<std::string>> dead_idle_ports_;
  std::set<std::string> shared_layouts_;
  const pb::Node& model_;
  std::vector<Member> members_;
  // By node and port: it was up at the start of every task that read it.
  std::unordered_map<std::string, std::map<std::string, bool>> links_;
  // By the model's rail.
  std::vector<Tally> tallies_;
  // The nodes of each, by what they fall short of.
  std::map<std::string, std::set<std::string>> pools_;
  std::map<std::string, std::vector<std::string>> nodes_by_absent_ports_;
};

}  // namespace

void find_lost_rails(Analysis& analysis, const std::vector<const pb::Node*>& nodes) {
  LostRails(analysis, nodes).report();
}

}  // namespace fabricbench
