#include "domain/part_identity.h"

#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "domain/device_name.h"
#include "domain/inventory_terms.h"

namespace fabricbench {
namespace {

std::optional<pb::PartIdentity> gpu_identity(const pb::Inventory& inventory,
                                             const std::string& device) {
  const auto gpu = std::ranges::find(inventory.gpus(), device, device_name);
  if (gpu == inventory.gpus().end() || gpu->uuid().empty()) {
    return std::nullopt;
  }
  pb::PartIdentity identity;
  identity.set_gpu_uuid(gpu->uuid());
  return identity;
}

std::optional<pb::PartIdentity> nic_identity(const pb::Inventory& inventory,
                                             const std::string& port) {
  const auto nic = std::ranges::find(inventory.nics(), port, &pb::Nic::name);
  // An address of zeros, as loopback has, tells no two ports apart.
  if (nic == inventory.nics().end() ||
      nic->address().find_first_not_of("0:") == std::string::npos) {
    return std::nullopt;
  }
  pb::PartIdentity identity;
  identity.mutable_port()->set_address(nic->address());
  // An RDMA port is named CARD:NUMBER.
  const size_t colon = port.find(':');
  std::uint32_t number = 0;
  if (is_rdma(*nic) && colon != std::string::npos &&
      absl::SimpleAtoi(port.substr(colon + 1), &number)) {
    identity.mutable_port()->set_number(number);
  }
  return identity;
}

std::optional<pb::PartIdentity> hardware_identity(const Part& part, const NodesByName& nodes) {
  const auto node = is_within_a_node(part) ? lookup(nodes, part.nodes.front()) : std::nullopt;
  if (!node) {
    return std::nullopt;
  }
  const std::string device = part.name.substr(part.name.find('/') + 1);
  if (part.kind == pb::FINDING_KIND_GPU) {
    return gpu_identity((*node)->inventory(), device);
  }
  if (part.kind == pb::FINDING_KIND_NIC) {
    return nic_identity((*node)->inventory(), device);
  }
  return std::nullopt;
}

}  // namespace

NodesByName nodes_by_name(const pb::Manifest& manifest) {
  NodesByName nodes;
  for (const pb::Node& node : manifest.nodes()) {
    nodes[node.name()] = &node;
  }
  return nodes;
}

pb::PartIdentity identity_of(const Part& part, const NodesByName& nodes) {
  if (auto identity = hardware_identity(part, nodes)) {
    return std::move(*identity);
  }
  pb::PartIdentity identity;
  identity.mutable_named()->set_kind(part.kind);
  identity.mutable_named()->set_name(part.name);
  return identity;
}

std::vector<pb::PartIdentity> identities_in(const pb::Node& node) {
  const std::string& name = node.name();
  const NodesByName alone = {{name, &node}};
  std::vector<pb::PartIdentity> identities = {identity_of(device_part(name, kHostDevice), alone)};
  for (const pb::NumaNode& numa : node.inventory().cpu().numa_nodes()) {
    identities.push_back(identity_of(device_part(name, numa_name(numa.index())), alone));
  }
  for (const pb::Gpu& gpu : node.inventory().gpus()) {
    identities.push_back(identity_of(device_part(name, device_name(gpu)), alone));
  }
  for (const pb::Rail& rail : node.inventory().rails()) {
    identities.push_back(
        identity_of(linked_part(pb::FINDING_KIND_NIC, name, rail.interface()), alone));
  }
  return identities;
}

bool has_part(const pb::Node& node, const pb::PartIdentity& identity) {
  return std::ranges::any_of(identities_in(node),
                             [&](const pb::PartIdentity& own) { return same_part(own, identity); });
}

pb::PartIdentity fleet_identity(const std::string& model) {
  pb::PartIdentity identity;
  identity.set_fleet_model(model);
  return identity;
}

// Numbers from the .proto files stand for the kinds, since those never change, and names may.
std::string key_of(const pb::PartIdentity& identity) {
  const int kind = identity.kind_case();
  switch (identity.kind_case()) {
    case pb::PartIdentity::kGpuUuid:
      return fmt::format("{}/{}", kind, identity.gpu_uuid());
    case pb::PartIdentity::kPort:
      return fmt::format("{}/{}/{}", kind, identity.port().number(), identity.port().address());
    case pb::PartIdentity::kNamed:
      return fmt::format("{}/{}/{}", kind, static_cast<int>(identity.named().kind()),
                         identity.named().name());
    case pb::PartIdentity::kFleetModel:
      return fmt::format("{}/{}", kind, identity.fleet_model());
    case pb::PartIdentity::KIND_NOT_SET:
      break;
  }
  return "";
}

std::string describe(const pb::PartIdentity& identity) {
  switch (identity.kind_case()) {
    case pb::PartIdentity::kGpuUuid:
      return identity.gpu_uuid();
    case pb::PartIdentity::kPort:
      if (identity.port().has_number()) {
        return fmt::format("{}:{}", identity.port().address(), identity.port().number());
      }
      return identity.port().address();
    case pb::PartIdentity::kNamed:
      return name_of(identity.named().kind()) + " " + identity.named().name();
    case pb::PartIdentity::kFleetModel:
      return "fleet " + identity.fleet_model();
    case pb::PartIdentity::KIND_NOT_SET:
      break;
  }
  return "";
}

}  // namespace fabricbench
