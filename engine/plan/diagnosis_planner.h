#pragma once

#include <vector>

#include "common/names.h"

namespace fabricbench {

// The next round of a diagnosis step among `usable`, nodes of the run that share a backend. None
// when it is done. Ids and rounds are left to the caller.
std::vector<pb::Task> next_probes(const pb::Run& run, std::uint32_t step, pb::Backend backend,
                                  const std::vector<const pb::Node*>& usable);

}  // namespace fabricbench
