// InfiniBand cards that are on the PCI bus, but give the agent no RDMA port.
#pragma once

#include <vector>

#include "agent/rails/pci_tree.h"
#include "common/names.h"

namespace fabricbench {

// Lists each among the left-out ports by its PCI address, which is the name of no NIC. The
// inventory must have its NICs and GPUs.
void list_portless_cards(const fs::path& host_root, const std::vector<PciFunction>& functions,
                         pb::Inventory& inventory);

}  // namespace fabricbench
