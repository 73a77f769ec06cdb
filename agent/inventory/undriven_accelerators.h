#pragma once

#include <string>
#include <vector>

#include "agent/rails/pci_tree.h"

namespace fabricbench {

// A name for each accelerator that no backend can drive, such as "AMD GPU (1002:74a1)". A BMC's
// display chip and a processor's integrated graphics are none.
std::vector<std::string> find_undriven_accelerators(const std::vector<PciFunction>& functions);

}  // namespace fabricbench
