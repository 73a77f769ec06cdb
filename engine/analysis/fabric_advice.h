// What to do about a faulty part of the fabric, and how to measure it again.
#pragma once

#include <string>

#include "domain/part.h"
#include "engine/fabric/blame.h"

namespace fabricbench {

std::string fabric_action(pb::FindingKind kind, ShownBy shown_by, const ProbeRules& rules);

// A `fabricbench run` on few nodes that shows the fault again. `part` is the blame's name.
std::string reproducing_command(const Diagnosis& diagnosis, const Blame& blame, const Part& part);

}  // namespace fabricbench
