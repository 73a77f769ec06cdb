// Makes the tasks of a diagnosis from the pairs that it has chosen.
#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "engine/fabric/round.h"

namespace fabricbench {

class ProbeTasks {
 public:
  // The manifest and the map must outlast it.
  ProbeTasks(const pb::Manifest& manifest, std::uint32_t step, pb::Backend backend,
             const FabricMap& map);

  pb::Task with_library(const Pairing& pairing) const;
  pb::Task direct(const Pairing& pairing, pb::ProbeTransport transport, pb::FlowPlan plan) const;

 private:
  void describe(const Pairing& pairing, pb::Task& task) const;
  void add_end(int node, int rail, pb::Task& task) const;
  double time_needed_s(const pb::Task& task) const;

  std::uint32_t step_;
  const pb::Step& spec_;
  const pb::Variant& variant_;
  size_t cases_;
  const FabricMap& map_;
  std::set<std::string> borrowed_;
};

// How long a round waits for a probe that is late to start, or to start its next flow.
double gate_patience_s(const pb::Task& probe);

}  // namespace fabricbench
