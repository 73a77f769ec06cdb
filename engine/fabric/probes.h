// Reads tasks on pairs of nodes, and grades each against paths that are like it.
#pragma once

#include <span>
#include <string_view>

#include "engine/fabric/layout.h"

namespace fabricbench {

// Each further level of switches may slow a healthy path to this share.
inline constexpr double kLongerPathFloor = 0.87;

enum class Grade : std::uint8_t {
  good,
  slow,
  // Slow while it shared links with flows that were mostly good: a reason to test it alone.
  hint,
  // Held back by sharing or by other people's work, or with nothing to judge it by.
  unclear,
};

// Traffic between two ends, which are nodes for a probe and switches for a load.
struct Observation {
  int a = 0;
  int b = 0;
  int rail = 0;
  Grade grade = Grade::good;
  // Its rate over the expected one; 0 if nothing got through.
  double share = 1;
  // Its rate on a scale that all observations through the same parts have in common.
  double relative = 1;
  // One reading under the first share is suspect. A part's typical share must be under the second.
  double suspect_below = 0;
  double fault_below = 0;
  // How many readings it counts for, if it is slow.
  double worth = 1;

  bool is_slow() const { return grade == Grade::slow || grade == Grade::hint; }
};

// A node that someone else was using. The texts belong to the run.
struct BusyNode {
  std::string_view name;
  pb::DisturbanceKind kind = pb::DISTURBANCE_KIND_UNSPECIFIED;
  std::string_view description;
};

struct Probe : Observation {
  const pb::Task* task = nullptr;
  int length = kNone;
  // It hung, crashed or delivered wrong data.
  bool broken = false;
  // From a to b, and back. An imported probe has one figure for both.
  double forward_gb_per_s = 0;
  double reverse_gb_per_s = 0;
  // Over all of its samples, stalls included.
  double mean_forward_gb_per_s = 0;
  double mean_reverse_gb_per_s = 0;
  std::optional<double> latency_us;
  // It is slow by its latency alone.
  bool late = false;
  // It is slow by stalls within the measurement.
  bool unsteady = false;
  // Other people's work may be why it was slow or timed out, so it neither blames nor clears.
  bool excused = false;
  // It was slow on quiet nodes, while this other node may have been using its links.
  std::optional<BusyNode> neighbour;
  // An index into ProbeSet::standards.
  int standard = 0;

  double gb_per_s() const { return std::min(forward_gb_per_s, reverse_gb_per_s); }
};

// What like paths should give.
struct PathStandard {
  // Absent where nothing can judge them.
  std::optional<double> expected_gb_per_s;
  // The same for the shortest paths of this kind.
  double shortest_gb_per_s = 0;
  pb::Reference reference = pb::REFERENCE_PEERS;
  // "like paths", "shorter paths" or "the link's speed".
  std::string basis;
  std::optional<double> latency_us;
  double tolerance = 0;
};

struct ProbeRules {
  // The smallest loss that is a fault, as a share.
  double tolerance = 0;
  // The probes come from logs, so none can be repeated.
  bool imported = false;
  bool exhaustive = false;
  // At most this many probes cross between switches at once, and no uplink is loaded.
  std::optional<size_t> cross_switch_flows;
  // One for each node that the run has left to a tenant.
  std::vector<const pb::Rank*> yielded_ranks;
};

struct ProbeSet {
  ProbeRules rules;
  std::vector<Probe> probes;
  std::vector<PathStandard> standards;
  // By Layout::port_index: a probe there said nothing of the fabric, and another would not either.
  std::vector<bool> unusable_ports;
  // The probes that ended well measured only round trips. They show that a part works, and not what
  // it carries.
  bool lacks_bandwidth = false;
};

// A task with no status yet counts as good, which lets a plan be drawn up for a healthy fabric.
ProbeSet read_probes(const Layout& layout, std::span<const pb::Task* const> tasks,
                     const ProbeRules& rules);

// The level of the best sizeable cluster of values. No fault makes a path faster, so this stays
// the healthy level until four in five are slow. `values` must not be empty.
double healthy_level(std::vector<double> values);

// The share under which one reading is suspect, if a part is faulty from a loss of `tolerance`.
inline double suspect_share(double tolerance) { return 1 - (0.72 * tolerance); }

// NCCL used TCP for a rank that was pinned to an RDMA port.
bool fell_back_to_sockets(const pb::Node& node, const pb::Rank& rank);

}  // namespace fabricbench
