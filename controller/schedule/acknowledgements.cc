#include "controller/schedule/acknowledgements.h"

namespace fabricbench {
namespace {

// Less than a stopping agent waits.
constexpr double kLongestHoldS = 2;

}  // namespace

void acknowledge(const NodeTable& nodes, const std::string& node, const std::string& attempt) {
  if (const auto link = nodes.link(node)) {
    auto message = std::make_shared<pb::ToAgent>();
    message->set_attempt(attempt);
    message->set_acknowledged(true);
    link->send(std::move(message));
  }
}

void HeldAcknowledgements::hold(const std::string& node, const std::string& attempt) {
  by_node_[node].attempts.push_back(attempt);
}

void HeldAcknowledgements::attach(const std::string& node, pb::Assignment& assignment) {
  if (const auto held = by_node_.extract(node)) {
    assignment.mutable_acknowledged_attempts()->Add(held.mapped().attempts.begin(),
                                                    held.mapped().attempts.end());
  }
}

void HeldAcknowledgements::send_overdue() { send_older_than(kLongestHoldS); }

void HeldAcknowledgements::send_all() { send_older_than(0); }

void HeldAcknowledgements::send_older_than(double age_s) {
  std::erase_if(by_node_, [&](const auto& entry) {
    if (seconds_since(entry.second.since) < age_s) {
      return false;
    }
    for (const std::string& attempt : entry.second.attempts) {
      acknowledge(nodes_, entry.first, attempt);
    }
    return true;
  });
}

}  // namespace fabricbench
