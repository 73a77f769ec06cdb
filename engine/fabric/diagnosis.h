// All that the probes so far say of a fabric. The planner and the analysis both start from this.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "engine/fabric/inference.h"
#include "engine/fabric/loads.h"

namespace fabricbench {

inline constexpr std::uint32_t kMaxDiagnosisRounds = 7;

class Diagnosis {
 public:
  // The layout and the tasks must outlast it.
  Diagnosis(const Layout& layout, std::span<const pb::Task* const> tasks, const ProbeRules& rules);

  const Layout& layout() const { return layout_; }
  const ProbeSet& set() const { return set_; }
  const std::vector<Probe>& probes() const { return set_.probes; }
  // Its indices are into probes().
  const Explanation& of_probes() const { return of_probes_; }
  const std::vector<Load>& loads() const { return loads_.loads; }
  // Those that say nothing of the uplinks, for other people's work or for flows that were late.
  const std::vector<Load>& loads_set_aside() const { return loads_.set_aside; }
  // Their support is in loads().
  const std::vector<Hypothesis>& of_loads() const { return loads_.hypotheses; }

  // As Layout's, with boundaries.
  void list_parts(int a, int b, int rail, std::vector<FabricPart>& parts) const;
  // The hypothesis about probes that names the part; null if none does.
  const Hypothesis* suspicion(const FabricPart& part) const;
  // A probe through it did as well as the faults around it allow.
  bool is_proven(int node, int rail) const { return proven_[layout_.port_index(node, rail)]; }
  // Its latest probe was excused for a disturbance on that very node, or on its way.
  bool is_disturbed(int node, int rail) const { return disturbed_[layout_.port_index(node, rail)]; }
  bool has_excused_probes() const { return std::ranges::any_of(probes(), &Probe::excused); }
  // Its switch or rail lets nothing through, so it cannot be tested.
  bool is_masked(int node, int rail) const;
  // The switches and uplinks that a probe has shown to be good, or that are under suspicion.
  absl::flat_hash_set<FabricPart> tested_parts() const;
  // The unplaced nodes that good probes join to this one on that rail.
  std::vector<int> group_of(int node, int rail) const;

 private:
  void find_groups();
  void find_proven_ports();
  void find_disturbed_ports();

  const Layout& layout_;
  ProbeSet set_;
  // By port: the first node of its group, or kNone if it is alone or placed.
  std::vector<int> groups_;
  std::vector<int> largest_group_by_rail_;
  Explanation of_probes_;
  absl::flat_hash_map<FabricPart, int> suspicions_;
  std::vector<bool> proven_;
  std::vector<bool> disturbed_;
  LoadSet loads_;
};

}  // namespace fabricbench
