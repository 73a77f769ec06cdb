#include "controller/schedule/acknowledgements.h"

#include <utility>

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

void Acknowledgements::owe(const pb::Task& task) {
  for (const std::string& node : task.nodes()) {
    unsaved_.push_back({.node = node, .attempt = task.attempt(), .may_be_held = task.has_rail()});
  }
}

void Acknowledgements::note_saved() {
  for (Owed& owed : std::exchange(unsaved_, {})) {
    if (owed.may_be_held) {
      Held& held =
          held_by_node_.try_emplace(owed.node, Held{.since = nodes_.time().now()}).first->second;
      held.attempts.push_back(std::move(owed.attempt));
    } else {
      acknowledge(nodes_, owed.node, owed.attempt);
    }
  }
}

void Acknowledgements::attach(const std::string& node, pb::Assignment& assignment) {
  if (const auto held = held_by_node_.extract(node)) {
    assignment.mutable_acknowledged_attempts()->Add(held.mapped().attempts.begin(),
                                                    held.mapped().attempts.end());
  }
}

void Acknowledgements::send_overdue() { send_older_than(kLongestHoldS); }

void Acknowledgements::send_all() { send_older_than(0); }

void Acknowledgements::send_older_than(double age_s) {
  std::erase_if(held_by_node_, [&](const auto& entry) {
    if (nodes_.time().seconds_since(entry.second.since) < age_s) {
      return false;
    }
    for (const std::string& attempt : entry.second.attempts) {
      acknowledge(nodes_, entry.first, attempt);
    }
    return true;
  });
}

}  // namespace fabricbench
