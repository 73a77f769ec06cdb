// On GPU nodes, jobs use NCCL. So once verbs or TCP have shown what each port can carry, NCCL runs
// on it too, and is held against that.
#pragma once

#include <vector>

#include "engine/fabric/round.h"
#include "engine/fabric/scope.h"

namespace fabricbench {

// What the probes over verbs or TCP have shown.
struct DirectFindings {
  // By FabricMap::port_index(): its leaf by any numbers, or kNone.
  std::vector<int> leaves;
  // The same: it is slow, or slow at times, so NCCL would be too.
  std::vector<bool> is_suspect;
  // A cable or switch is, so a check between leaves may be slow for that.
  bool has_suspect_between_leaves = false;
};
DirectFindings direct_findings(const Diagnosis& diagnosis);

struct LibraryRecord {
  // The best that verbs or TCP got through the port in its slower direction. It is 0 for a port
  // that is not checked, since it is dead or slow anyway.
  double direct_gb_per_s = 0;
  bool was_good = false;
  // The checks that fell short or failed, though both nodes were quiet.
  std::vector<const pb::Task*> poor_checks;
  // The other ends of those.
  std::vector<size_t> poor_partners;
  // A check said nothing of the library, and nor would another.
  bool is_unusable = false;

  // It was poor with two different partners, and never good.
  bool is_at_fault() const { return !was_good && poor_checks.size() >= 2; }
};

// Whether the job and the tasks so far call for them.
bool needs_library_checks(const DiagnosisScope& scope);

// By FabricMap::port_index().
std::vector<LibraryRecord> read_library_checks(const FabricMap& map, const DiagnosisScope& scope,
                                               const DirectFindings& direct);

// What a check is held against: the direct rate of its slower port. 0 if it is not of this map.
double direct_rate_for(const FabricMap& map, const std::vector<LibraryRecord>& records,
                       const pb::Task& check);

// Pairs stay within a leaf where they can, since the library cannot choose its route. None when
// every port is settled.
std::vector<Pairing> next_library_checks(const FabricMap& map, const DiagnosisScope& scope,
                                         const DirectFindings& direct, const RoundSetting& setting);

}  // namespace fabricbench
