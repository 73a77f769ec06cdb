#include "engine/fabric/switch_tree.h"

#include <algorithm>
#include <boost/pending/disjoint_sets.hpp>
#include <set>

#include "common/host_list.h"

namespace fabricbench {
namespace {

// Switches of one level that become one SwitchGroup.
using Peers = std::vector<const pb::Switch*>;

class TreeBuilder {
 public:
  TreeBuilder(const pb::Topology& topology, const std::unordered_map<std::string, int>& numbers)
      : topology_(topology), numbers_(numbers) {}

  std::vector<SwitchGroup> build() {
    std::map<std::uint32_t, Peers> by_level;
    for (const pb::Switch& entry : topology_.switches()) {
      by_level[entry.level()].push_back(&entry);
    }
    for (const auto& [level, entries] : by_level) {
      for (const Peers& peers : merge_overlapping(entries)) {
        add_group(peers);
      }
    }
    SwitchGroup root{.name = "core"};
    for (size_t i = 0; i < groups_.size(); ++i) {
      if (groups_[i].parent == kNone) {
        root.children.push_back(static_cast<int>(i));
        root.per_rail = groups_[i].per_rail;
      }
    }
    if (root.children.size() > 1) {
      adopt_children(std::move(root));
    }
    return std::move(groups_);
  }

 private:
  // The highest group so far above a switch; kNone if none of the run's nodes is beneath it.
  int top_above(const std::string& name) const {
    int group = lookup(group_by_switch_, name).value_or(kNone);
    while (group != kNone && groups_[group].parent != kNone) {
      group = groups_[group].parent;
    }
    return group;
  }

  // Nodes for a leaf, and groups for any other switch.
  std::set<int> members_of(const Peers& peers) const {
    std::set<int> members;
    for (const pb::Switch* entry : peers) {
      for (const std::string& name : entry->nodes()) {
        members.insert(lookup(numbers_, name).value_or(kNone));
      }
      for (const std::string& name : entry->switches()) {
        members.insert(top_above(name));
      }
    }
    members.erase(kNone);
    return members;
  }

  // Switches that have a member in common are merged, and so are those that overlap with either.
  std::vector<Peers> merge_overlapping(const Peers& entries) const {
    boost::disjoint_sets_with_storage<> sets(entries.size());
    std::unordered_map<int, size_t> first_owner;
    for (size_t i = 0; i < entries.size(); ++i) {
      for (const int member : members_of({entries[i]})) {
        sets.union_set(i, first_owner.emplace(member, i).first->second);
      }
    }
    std::vector<Peers> merged;
    std::unordered_map<size_t, size_t> places;
    for (size_t i = 0; i < entries.size(); ++i) {
      const auto [place, is_new] = places.emplace(sets.find_set(i), merged.size());
      if (is_new) {
        merged.emplace_back();
      }
      merged[place->second].push_back(entries[i]);
    }
    return merged;
  }

  SwitchGroup describe(const Peers& peers) const {
    SwitchGroup group{.per_rail = topology_.rail_optimised()};
    std::vector<std::string> names;
    std::set<std::string> cabled;
    for (const pb::Switch* entry : peers) {
      names.push_back(entry->name());
      cabled.insert(entry->nodes().begin(), entry->nodes().end());
      if (entry->has_rail()) {
        group.name_by_rail[static_cast<int>(entry->rail())] = entry->name();
        group.per_rail = true;
      }
      if (entry->has_oversubscription()) {
        group.oversubscription = entry->oversubscription();
      }
    }
    group.name = compress_host_list(names);
    group.cabled_nodes = cabled.size();
    // A node that is on several leaves has its rails on different ones.
    group.per_rail |= peers.size() > 1 && !cabled.empty();
    return group;
  }

  void add_group(const Peers& peers) {
    const std::vector<int> members = to_vector(members_of(peers));
    if (members.empty()) {
      return;
    }
    SwitchGroup group = describe(peers);
    const bool is_leaf = peers.front()->level() == 0;
    // A switch above a single other is crossed by no probe, so its name stands for that other.
    const bool adds_nothing = !is_leaf && members.size() == 1;
    for (const pb::Switch* entry : peers) {
      group_by_switch_[entry->name()] =
          adds_nothing ? members.front() : static_cast<int>(groups_.size());
    }
    if (is_leaf) {
      group.nodes = members;
      groups_.push_back(std::move(group));
    } else if (!adds_nothing) {
      group.children = members;
      adopt_children(std::move(group));
    }
  }

  void adopt_children(SwitchGroup group) {
    for (const int index : group.children) {
      SwitchGroup& child = groups_[index];
      child.parent = static_cast<int>(groups_.size());
      group.nodes.insert(group.nodes.end(), child.nodes.begin(), child.nodes.end());
      group.height = std::max(group.height, child.height + 1);
      group.cabled_nodes += child.cabled_nodes;
    }
    groups_.push_back(std::move(group));
  }

  const pb::Topology& topology_;
  const std::unordered_map<std::string, int>& numbers_;
  std::unordered_map<std::string, int> group_by_switch_;
  std::vector<SwitchGroup> groups_;
};

}  // namespace

std::vector<SwitchGroup> build_switch_tree(
    const pb::Topology& topology, const std::unordered_map<std::string, int>& number_by_name) {
  return TreeBuilder(topology, number_by_name).build();
}

}  // namespace fabricbench
