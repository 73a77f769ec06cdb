// Health readings that could not have shown a fault.
#pragma once

#include "engine/analysis/findings.h"

namespace fabricbench {

// The part offers a reading that is judged, and during this task neither that reading nor another
// could have shown its faults.
bool may_hide_a_fault(const pb::PartTelemetry& part);

// Adds one line for each kind of gap, however many nodes have it. In a strict run, a gap that may
// hide a fault is listed as unmeasured. Every other line is a note.
void report_health_gaps(Analysis& analysis);

}  // namespace fabricbench
