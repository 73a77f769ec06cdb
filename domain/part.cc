#include "domain/part.h"

#include "common/host_list.h"
#include "domain/device_name.h"

namespace fabricbench {

Part device_part(const std::string& node, const std::string& device) {
  return {.kind = gpu_index(device) ? pb::FINDING_KIND_GPU : pb::FINDING_KIND_NODE,
          .name = device == kHostDevice ? node : node + "/" + device,
          .nodes = {node}};
}

Part linked_part(pb::FindingKind kind, const std::string& node, const std::string& part) {
  return {.kind = kind, .name = node + "/" + part, .nodes = {node}};
}

Part group_part(const std::vector<std::string>& nodes) {
  if (nodes.size() == 1) {
    return device_part(nodes.front(), kHostDevice);
  }
  return {.kind = nodes.size() == 2 ? pb::FINDING_KIND_PATH : pb::FINDING_KIND_CONFIG,
          .name = nodes.empty() ? "unnamed nodes" : compress_host_list(nodes),
          .nodes = nodes};
}

Part fleet_part(const std::string& benchmark, const std::vector<std::string>& nodes) {
  return {.kind = pb::FINDING_KIND_CONFIG, .name = "fleet/" + benchmark, .nodes = nodes};
}

bool is_within_a_node(const Part& part) {
  return part.nodes.size() == 1 &&
         (part.kind == pb::FINDING_KIND_GPU || part.kind == pb::FINDING_KIND_GPU_LINK ||
          part.kind == pb::FINDING_KIND_NIC || part.kind == pb::FINDING_KIND_NODE);
}

}  // namespace fabricbench
