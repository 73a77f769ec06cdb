#include "controller/schedule/inventory_requests.h"

#include "domain/agent_protocol.h"
#include "domain/inventory_terms.h"

namespace fabricbench {
namespace {

// An agent sends heartbeats while it reads its hardware, so one that does not is frozen.
constexpr double kInventorySilenceS = 5 * kHeartbeatS;

}  // namespace

InventoryRequests::InventoryRequests(const NodeTable& nodes, const std::string& run,
                                     const std::vector<std::string>& names)
    : nodes_(nodes), request_(run + ".inventory"), asked_at_(nodes.time().now()) {
  const auto message = std::make_shared<pb::ToAgent>();
  message->set_attempt(request_);
  message->set_take_inventory(true);
  for (const std::string& name : names) {
    if (nodes.is_ready(name) && nodes.retakes_inventory(name)) {
      awaited_.insert(name);
      nodes.link(name)->send(message);
    }
  }
}

bool InventoryRequests::receive(const std::string& node, const pb::FromAgent& message) {
  return message.has_inventory() && message.attempt() == request_ && awaited_.erase(node) > 0;
}

void InventoryRequests::enforce_deadlines() {
  const double waited_s = nodes_.time().seconds_since(asked_at_);
  if (waited_s < kInventorySilenceS) {
    return;
  }
  for (auto node = awaited_.begin(); node != awaited_.end();) {
    if (waited_s > kInventoryPatienceS || nodes_.silence_s(*node) > kInventorySilenceS) {
      unanswered_.push_back(*node);
      node = awaited_.erase(node);
    } else {
      ++node;
    }
  }
}

}  // namespace fabricbench
