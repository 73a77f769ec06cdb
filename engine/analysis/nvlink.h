// What NVLink should join, by a node's inventory and the catalogue.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/names.h"

namespace fabricbench {

// How many NVLinks each GPU of this model must have up, in a node with so many of them. It is 0 for
// a model without NVLink, and for a node so small that it may have been given GPUs without links.
std::uint32_t required_nvlinks(const std::string& model, int gpus_in_node);

// The datasheet's bandwidth of one GPU in one direction, if NVLink should join all of the node's
// GPUs.
std::optional<double> nvlink_gb_per_s(const pb::Inventory& inventory);

// The share of that bandwidth which `gpus` of the node's GPUs can be sure of among themselves.
double nvlink_share(const pb::Inventory& inventory, int gpus);

// Equal for nodes between which NCCL should use NVLink, such as those of a GB200 rack. Nothing if
// NVLink ends at the node.
std::optional<std::string> nvlink_domain(const pb::Inventory& inventory);

}  // namespace fabricbench
