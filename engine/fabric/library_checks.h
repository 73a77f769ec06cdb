// On GPU nodes, jobs use NCCL. So once verbs or TCP have shown what each port can carry, NCCL runs
// on it too, and is held against that.
#pragma once

#include <span>
#include <vector>

#include "engine/fabric/round.h"
#include "engine/fabric/scope.h"

namespace fabricbench {

// What the probes over verbs or TCP have shown. The vectors are by FabricMap::port_index().
struct DirectFindings {
  // By any numbers; kNone where it is not known.
  std::vector<int> leaves;
  // The port is at fault, so NCCL would be slow too.
  std::vector<bool> is_faulty;
  // It may be slow at times, so a slow check may be no fault of NCCL's.
  std::vector<bool> is_suspect;
  // The same for a cable or a switch, and so for any check between leaves.
  bool has_suspect_between_leaves = false;
};
DirectFindings direct_findings(const Diagnosis& diagnosis);

struct LibraryRecord {
  // The best that verbs or TCP got through the port in its slower direction. It is 0 for a port
  // that is not checked, since it is dead or slow anyway.
  double direct_gb_per_s = 0;
  bool was_good = false;
  // The other end of each of its checks.
  std::vector<size_t> partners;
  // The checks that fell short or failed, with nothing but NCCL to blame.
  std::vector<const pb::Task*> poor_checks;
  // A check said nothing of the library, and nor would another.
  bool is_unusable = false;

  bool is_at_fault() const {
    return !was_good && poor_checks.size() >= tuning::kPoorChecksToBlameTheLibrary;
  }
};

// Whether the job and the tasks so far call for them.
bool needs_library_checks(const DiagnosisScope& scope);

// By FabricMap::port_index().
std::vector<LibraryRecord> read_library_checks(const FabricMap& map, const DiagnosisScope& scope,
                                               const DirectFindings& direct);

// What a check is held against: the direct rate of its slower port. 0 if it is not of this map.
double direct_rate_for(const FabricMap& map, const std::vector<LibraryRecord>& records,
                       const pb::Task& check);

// What else goes on in a round of checks.
struct CheckRoom {
  // Their ports are taken.
  std::span<const pb::Task> probes;
  // The library cannot choose its route, so a check may leave its leaf only in a round with no
  // probes.
  bool may_cross_leaves = false;
  // A port that has had this many checks gets no more in this round.
  size_t most_checks_of_a_port = SIZE_MAX;
};

// None when every port is settled, or has no partner.
std::vector<Pairing> next_library_checks(const FabricMap& map, const DiagnosisScope& scope,
                                         const DirectFindings& direct, const RoundSetting& setting,
                                         const CheckRoom& room);

}  // namespace fabricbench
