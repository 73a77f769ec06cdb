#pragma once

#include <fmt/format.h>

#include "tests/support/emulated_node.h"

namespace fabricbench {

// An emulated node with two GPUs and two InfiniBand ports, as fixtures/make_format_2.py has them.
inline EmulatedNode emulate_infiniband_node(const fs::path& root, int id,
                                            const Json& gpus = {Json::object(), Json::object()}) {
  EmulatedNode node = emulate_node(root, 2, {{"id", id}, {"gpus", gpus}});
  for (int rail = 0; rail < 2; ++rail) {
    const fs::path card = root / fmt::format("sys/class/infiniband/mlx5_{}", rail);
    write_text(card / "node_guid", fmt::format("0c42:a103:{:04}:{:04}", id, rail));
    write_text(card / "ports/1/state", "4: ACTIVE");
    write_text(card / "ports/1/rate", "400 Gb/sec (4X NDR)");
    write_text(card / "ports/1/link_layer", "InfiniBand");
  }
  node.variables["NCCL_IB_HCA"] = "mlx5_0,mlx5_1";
  return node;
}

}  // namespace fabricbench
