// When each part was last tested.
#pragma once

#include <map>
#include <set>

#include "controller/store/store.h"

namespace fabricbench {

// By benchmark, the nodes and uplinks on which it ended well.
using TestedParts = std::map<std::string, std::set<std::string>>;
TestedParts tested_parts(const pb::Run& run);

// For a run with a time budget, whose nodes have been chosen: orders its steps and uplinks so that
// what has waited longest comes first.
void put_oldest_first(pb::Run& run, const StoreReader& store);

// Lists in an analysed run what it did not test, and when that was last tested.
void list_untested(pb::Run& run, const TestedParts& tested, const StoreReader& store);

}  // namespace fabricbench
