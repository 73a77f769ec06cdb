// Health readings that could not have shown a fault.
#pragma once

#include "engine/analysis/findings.h"

namespace fabricbench {

// A reading that the part offers, and that is judged, was missing during this task. No other
// reading would have shown the same faults.
bool may_hide_a_fault(const pb::PartTelemetry& part);

// Adds one line for each kind of gap, however many nodes have it. In a strict run, a gap that may
// hide a fault is listed as unmeasured. Every other line is a note.
void report_health_gaps(Analysis& analysis);

}  // namespace fabricbench
