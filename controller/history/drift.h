#pragma once

#include <functional>
#include <string>

#include "controller/history/trends.h"

namespace fabricbench {

struct EarlierRuns {
  // The pinned run that series start from; null for rolling history alone.
  const pb::Run* baseline = nullptr;
  // A run with its manifest, by id. Empty if retention has deleted it.
  std::function<pb::Run(const std::string&)> header;
};

// Adds an analysed run's readings to the trends, and to the run a finding for each part that has
// fallen from its own earlier level.
void track_drift(pb::Run& run, Trends& trends, const EarlierRuns& earlier);

}  // namespace fabricbench
