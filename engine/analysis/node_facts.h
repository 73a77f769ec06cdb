// A node's versions and settings as text, to be set beside another node's or another run's.
#pragma once

#include <map>
#include <string>

#include "common/names.h"

namespace fabricbench {

// From what each is called to its value.
using NodeFacts = std::map<std::string, std::string>;

// What like nodes should have in common.
NodeFacts shared_facts(const pb::Inventory& inventory);
// Those, and the node's own hardware.
NodeFacts all_facts(const pb::Inventory& inventory);

std::string fact_or_unset(const NodeFacts& facts, const std::string& name);

}  // namespace fabricbench
