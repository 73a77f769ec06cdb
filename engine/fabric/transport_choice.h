// Decides what carries a diagnosis's probes.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "common/names.h"

namespace fabricbench {

// Why the node's rails cannot be probed with that transport, such as "eth0 is no RDMA port".
std::optional<std::string> why_not_over(pb::ProbeTransport transport, const pb::Node& node,
                                        pb::Backend backend);

struct TransportChoice {
  pb::ProbeTransport transport = pb::PROBE_TRANSPORT_UNSPECIFIED;
  // Set where `auto` has had to take the collective library, and the operator can change that.
  std::optional<std::string> hindrance;
};

// What the job names. For `auto`: verbs if every node can use them, else TCP if every node can and
// none has RDMA rails, else the backend's collective library. A job of an older release names
// nothing, and gets that library as it did then.
TransportChoice choose_transport(std::span<const pb::Node* const> nodes,
                                 const pb::Variant& variant);

// The job leaves the planner free to choose each flow's direction and pair.
bool allows_routes(const pb::Variant& variant);

}  // namespace fabricbench
