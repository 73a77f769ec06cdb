// The switches and cables of a scenario that has cables, and the routes over them. It shares
// nothing with the diagnosis, which must find all of this out.
#pragma once

#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <string>

#include "tools/simulate/fabric_model.h"

namespace fabricbench {

// A plane is a fabric of its own: one for each rail, or one that all rails share.
struct SimulatedCable {
  int plane = 0;
  SwitchPlace lower;
  // Among the uplinks of `lower`.
  int uplink = 0;
};

struct Crossing {
  SimulatedCable cable;
  bool is_upward = false;
};

using Way = absl::InlinedVector<Crossing, 4>;

class Wiring {
 public:
  static constexpr int kMostLeafPorts = 256;
  static constexpr int kMostPorts = 1 << 15;
  static constexpr int kMostCables = 1 << 18;
  static bool is_within_limits(const Scenario& scenario);

  // The scenario must outlast it.
  explicit Wiring(const Scenario& scenario);

  int planes() const { return scenario_.rail_optimised ? scenario_.rails : 1; }
  int plane_of(int rail) const { return scenario_.rail_optimised ? rail : 0; }
  // In one plane.
  int switch_count(int level) const;
  // Of each switch of that level.
  int uplinks(int level) const;
  SwitchPlace leaf_of(int node) const { return {0, node / scenario_.nodes_per_leaf}; }
  SwitchPlace upper_end(const SimulatedCable& cable) const;
  SwitchPlace far_end(const Crossing& crossing) const {
    return crossing.is_upward ? upper_end(crossing.cable) : crossing.cable.lower;
  }

  // Both count over all planes.
  int cable_count() const { return planes() * cables_in_plane_; }
  int number_of(const SimulatedCable& cable) const;
  SimulatedCable cable(int number) const;
  int number_of(int plane, const SwitchPlace& place) const;

  // `entropy` stands for all that switches hash, besides the flow's two ends.
  Way way(const Flow& flow, std::uint64_t entropy) const;

  // "spine3".
  static std::string name_in_plane(const SwitchPlace& place);
  // "spine3-r2", where there are several planes.
  std::string name(int plane, const SwitchPlace& place) const;
  // With its prefix.
  std::string host_address(int node, int rail) const;
  std::string gateway_address(int plane, const SwitchPlace& leaf) const;
  std::string switch_address(int plane, const SwitchPlace& place) const;
  // The lower end first.
  pb::Cable describe(const SimulatedCable& cable) const;
  std::string far_address(const Crossing& crossing) const;

 private:
  int pod_of(int leaf) const { return has_cores_ ? leaf / scenario_.leaves_per_pod : 0; }

  const Scenario& scenario_;
  bool has_cores_;
  int leaves_;
  int pods_;
  int spines_in_pod_;
  // Each spine of a pod leads to a group of cores of its own.
  int cores_in_group_ = 1;
  int cables_in_plane_ = 0;
};

}  // namespace fabricbench
