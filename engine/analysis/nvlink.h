// What NVLink should join, by a node's inventory and the catalogue.
#pragma once

#include <optional>
#include <string>

#include "common/names.h"

namespace fabricbench {

// The datasheet's bandwidth of one GPU in one direction, if NVLink should join all of the node's
// GPUs.
std::optional<double> nvlink_gb_per_s(const pb::Inventory& inventory);

// The share of that bandwidth which `gpus` of the node's GPUs can be sure of among themselves.
double nvlink_share(const pb::Inventory& inventory, int gpus);

// Equal for nodes between which NCCL should use NVLink, such as those of a GB200 rack. Nothing if
// NVLink ends at the node.
std::optional<std::string> nvlink_domain(const pb::Inventory& inventory);

}  // namespace fabricbench
