#pragma once

#include <functional>
#include <map>

#include <set>
#include "common/names.h"
#include "proto/fleet.pb.h"

namespace fabricbench {

// By identity.
using Trends = std::map<std::string, pb::Trend>;

struct EarlierRuns {
  // The pinned run that series start from; null for rolling history alone.
  const pb::Run* baseline = nullptr;
  // A run with its manifest, by id.
  std::function<pb::Run(const std::string&)> header;
};

// Adds an analysed run's readings to the trends, and to the run a finding for each part that has
// fallen from its own earlier level. Returns the identities whose trends have changed.
std::set<std::string> track_drift(pb::Run& run, Trends& trends, const EarlierRuns& earlier);

}  // namespace fabricbench
