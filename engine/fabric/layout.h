// The fabric as a diagnosis sees it: numbered nodes and rails, and one tree of switches.
#pragma once

#include <compare>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "common/names.h"
#include "engine/fabric/rail_matching.h"

namespace fabricbench {

inline constexpr int kNone = -1;

// Switches that serve the same nodes, such as a tier of spines or one leaf for each rail, are one.
struct SwitchGroup {
  std::string name;
  std::map<int, std::string> name_by_rail;
  int parent = kNone;
  std::vector<int> children;
  // All that are beneath it.
  std::vector<int> nodes;
  // 0 for a leaf.
  int height = 0;
  // Counts those that are not in the run too.
  size_t cabled_nodes = 0;
  std::optional<double> oversubscription;
  // Each rail has switches and uplinks of its own.
  bool per_rail = false;
};

struct RailFacts {
  // What most nodes call it.
  std::string name;
  std::optional<double> link_gbit_per_s;
  bool rdma = false;
};

// Something that can be at fault, on one rail. Of parts that explain the same probes, the one that
// comes first here is named.
enum class FabricPartKind : std::uint8_t {
  path,      // a, b: the nodes
  port,      // a: the node
  uplink,    // a: the switch beneath it
  switches,  // a: the switch
  software,  // a, b: two sets of versions
  rail,
  boundary,  // a: a node of a group that the probes themselves show
};

struct FabricPart {
  FabricPartKind kind = FabricPartKind::rail;
  int a = 0;
  int b = 0;
  // kNone: uplinks that all rails share.
  int rail = 0;

  auto operator<=>(const FabricPart&) const = default;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const FabricPart& part) {  // NOLINT(*-identifier-naming)
    return Hash::combine(std::move(hash), part.kind, part.a, part.b, part.rail);
  }
};

inline FabricPart path_part(int a, int b, int rail) {
  return {FabricPartKind::path, std::min(a, b), std::max(a, b), rail};
}
inline FabricPart port_part(int node, int rail) { return {FabricPartKind::port, node, 0, rail}; }
inline FabricPart uplink_part(int group, int rail) {
  return {FabricPartKind::uplink, group, 0, rail};
}

class Layout {
 public:
  // The nodes and the topology must outlast it. A topology with no switches yields to the nodes'
  // labels. Nodes are numbered in the topology's order, and otherwise by name.
  Layout(std::vector<const pb::Node*> nodes, const pb::Topology& topology);

  int node_count() const { return static_cast<int>(nodes_.size()); }
  const pb::Node& node(int index) const { return *nodes_[index]; }
  // kNone if it is not one of the nodes.
  int find_node(const std::string& name) const { return lookup(index_, name).value_or(kNone); }

  int rail_count() const { return static_cast<int>(rails_.size()); }
  const RailFacts& rail(int index) const { return rails_[index]; }
  // Null if the node lacks that rail.
  const pb::Rail* port(int node, int rail) const { return ports_[port_index(node, rail)]; }
  size_t port_index(int node, int rail) const { return (node * rails_.size()) + rail; }
  size_t port_count() const { return ports_.size(); }
  // The node's inventory shows an RDMA port of that rail down, so a probe would go another way.
  bool is_down(int node, int rail) const;
  // Probes on these two rails of the node would use one GPU.
  bool share_a_gpu(int node, int one, int other) const {
    return port(node, one) != nullptr && port(node, other) != nullptr &&
           port(node, one)->gpu() == port(node, other)->gpu();
  }

  // Children come before their parents.
  const std::vector<SwitchGroup>& switches() const { return switches_; }
  // kNone for a node that the topology does not place.
  int leaf(int node) const { return leaves_[node]; }
  const std::vector<int>& unplaced() const { return unplaced_; }

  // The lowest switch above both nodes, and its child on each node's side.
  struct Meeting {
    int top = kNone;
    int side_a = kNone;
    int side_b = kNone;
  };
  Meeting meeting(int a, int b) const;
  // The height of that switch; kNone if either node is unplaced.
  int length(int a, int b) const;
  // Every part that traffic between the two relies on, but for boundaries.
  void list_parts(int a, int b, int rail, std::vector<FabricPart>& parts) const;
  bool is_common_to_rails(const FabricPart& part) const {
    return part.kind == FabricPartKind::uplink && !switches_[part.a].per_rail && rails_.size() > 1;
  }

  // Nodes with equal numbers run the same driver and libraries.
  int software(int node) const { return software_[node]; }

 private:
  void number_rails(const pb::Topology& topology);

  std::vector<const pb::Node*> nodes_;
  std::unordered_map<std::string, int> index_;
  std::vector<RailFacts> rails_;
  std::vector<const pb::Rail*> ports_;
  std::vector<SwitchGroup> switches_;
  std::vector<int> leaves_;
  std::vector<int> unplaced_;
  std::vector<int> software_;
};

// "driver 570.1, nccl 2.27.7": the versions that must agree for two nodes to talk.
std::string describe_software(const pb::Node& node);

}  // namespace fabricbench
