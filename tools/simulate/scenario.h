// A made-up cluster and the faults planted in it. docs/simulation.md describes the file.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/names.h"

namespace fabricbench {

// Level 0 is a leaf and level 1 the spine above it. A tree with pods has a core above those.
struct SwitchPlace {
  int level = 0;
  int index = 0;

  bool operator==(const SwitchPlace&) const = default;
};

enum class Direction : std::uint8_t { both, send, receive };

struct PlantedFault {
  pb::FindingKind kind = pb::FINDING_KIND_NIC;
  // Nodes count from 0. `peer` is a path's other end.
  int node = 0;
  int peer = 0;
  SwitchPlace place;
  // Absent: every rail.
  std::optional<int> rail;
  // The share of the rate that is lost. At 1, probes hang.
  double loss = 0;
  // For a NIC.
  Direction direction = Direction::both;
  // For an uplink: some of its links are down, which costs capacity but slows no lone flow.
  bool under_load = false;
  // The share of the rounds in which it shows.
  double active = 1;
};

// How much the diagnosis is told.
enum class Disclosure : std::uint8_t { none, switches, full };

struct Scenario {
  std::string name = "simulation";
  int nodes = 64;
  int rails = 8;
  int nodes_per_leaf = 16;
  // 0: all leaves are under one spine.
  int leaves_per_pod = 0;
  // Otherwise a node's rails share a leaf and its uplinks.
  bool rail_optimised = true;
  double oversubscription = 1;
  double link_gbit_per_s = 400;
  // The standard deviation of a reading, as a share.
  double noise = 0.015;
  // The share of probes that are slow once, for no reason.
  double outliers = 0.005;
  // What each further level of switches costs a healthy path.
  double longer_path_loss = 0.05;
  Disclosure topology = Disclosure::full;
  std::uint32_t seed = 1;
  std::vector<PlantedFault> faults;

  int top_level() const;
  int nodes_per_switch(int level) const;
  int switch_count(int level) const { return ((nodes - 1) / nodes_per_switch(level)) + 1; }
  int switch_above(int node, int level) const { return node / nodes_per_switch(level); }
  int nodes_beneath(const SwitchPlace& place) const;

  static std::string node_name(int node) { return "n" + std::to_string(node + 1); }
  static std::string rail_name(int rail) { return "mlx5_" + std::to_string(rail) + ":1"; }
  std::string switch_name(const SwitchPlace& place) const;
};

// Throws bad_input, naming file and line.
Scenario parse_scenario(const std::string& file_name, const std::string& yaml);

}  // namespace fabricbench
