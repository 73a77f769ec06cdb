#pragma once

#include <algorithm>
#include <string>

#include "common/names.h"

namespace fabricbench {

// Records that `name` cannot show a fault, unless the same is recorded already. The controller
// joins equal gaps into one line, so `reason` should name no node, part or path.
inline void add_gap(pb::HealthReading& reading, const std::string& name, pb::GapKind kind,
                    const std::string& reason = "") {
  const auto is_the_same = [&](const pb::ReadingGap& gap) {
    return gap.reading() == name && gap.kind() == kind;
  };
  if (std::ranges::none_of(reading.gaps(), is_the_same)) {
    pb::ReadingGap& gap = *reading.add_gaps();
    gap.set_reading(name);
    gap.set_kind(kind);
    gap.set_reason(reason);
  }
}

}  // namespace fabricbench
