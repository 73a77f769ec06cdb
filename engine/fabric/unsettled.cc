#include "engine/fabric/unsettled.h"

#include <algorithm>

namespace fabricbench {
namespace {

bool is_settled(const Diagnosis& diagnosis, const absl::flat_hash_set<FabricPart>& tested,
                const FabricPart& part) {
  if (const Hypothesis* suspicion = diagnosis.suspicion(part)) {
    return suspicion->confirmed;
  }
  switch (part.kind) {
    case FabricPartKind::path:
      // Only an exhaustive diagnosis sets out to test every pair.
      return tested.contains(part) || !diagnosis.rules().exhaustive;
    case FabricPartKind::port:
      return diagnosis.is_proven(part.a, part.rail) || diagnosis.is_masked(part.a, part.rail);
    case FabricPartKind::uplink:
      return tested.contains(part);
    case FabricPartKind::switch_group:
    case FabricPartKind::software:
    case FabricPartKind::rail:
    case FabricPartKind::boundary:
      break;
  }
  // These get no probe of their own, and are tested along with their ports and uplinks.
  return true;
}

}  // namespace

std::vector<const Probe*> unsettled_probes(const Diagnosis& diagnosis) {
  std::vector<const Probe*> unsettled;
  if (!diagnosis.has_excused_probes()) {
    return unsettled;
  }
  absl::flat_hash_set<FabricPart> tested = diagnosis.tested_parts();
  for (const Probe& probe : diagnosis.probes()) {
    if (!probe.excused) {
      tested.insert(probe.pair());
    }
  }
  std::vector<FabricPart> parts;
  for (const Probe& probe : diagnosis.probes()) {
    if (!probe.excused) {
      continue;
    }
    diagnosis.list_parts(probe.a, probe.b, probe.rail, parts);
    if (!std::ranges::all_of(
            parts, [&](const auto& part) { return is_settled(diagnosis, tested, part); })) {
      unsettled.push_back(&probe);
    }
  }
  return unsettled;
}

std::vector<const Load*> unsettled_loads(const Diagnosis& diagnosis) {
  absl::flat_hash_set<FabricPart> settled = diagnosis.loaded_uplinks();
  for (const Hypothesis& hypothesis : diagnosis.load_hypotheses()) {
    if (!hypothesis.confirmed) {
      settled.erase(hypothesis.part);
      for (const FabricPart& alternative : hypothesis.alternatives) {
        settled.erase(alternative);
      }
    }
  }
  std::vector<const Load*> unsettled;
  for (const Load& load : diagnosis.loads_set_aside()) {
    if (!settled.contains(uplink_part(load.a, load.rail)) ||
        !settled.contains(uplink_part(load.b, load.rail))) {
      unsettled.push_back(&load);
    }
  }
  return unsettled;
}

}  // namespace fabricbench
