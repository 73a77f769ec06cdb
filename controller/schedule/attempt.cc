#include "controller/schedule/attempt.h"

#include <algorithm>

namespace fabricbench {
namespace {

// Longer than an agent takes to kill its workers and report.
constexpr double kReportGraceS = 30;

}  // namespace

Attempt::Attempt(pb::TaskSpec spec, const NodeTable& nodes)
    : spec_(std::move(spec)),
      nodes_(nodes),
      overdue_at_(Clock::now() + from_seconds(spec_.controls().timeout_s() + kReportGraceS)) {
  for (const pb::Rank& rank : spec_.ranks()) {
    waiting_.insert(rank.node());
  }
  phase_.set_name("starting");
  pb::ToAgent message;
  *message.mutable_task() = spec_;
  tell_waiting_nodes(std::move(message));
  for (const std::string& node : to_vector(waiting_)) {
    if (!nodes.link(node)) {
      lose(node, pb::TASK_STATUS_SKIPPED, "its agent is not connected");
    }
  }
}

void Attempt::receive(const std::string& node, const pb::FromAgent& message) {
  if (!waiting_.contains(node)) {
    return;
  }
  if (message.has_phase()) {
    phase_ = message.phase();
  } else if (message.has_contribution()) {
    gather(node, message.contribution());
  } else if (message.has_at_gate()) {
    at_gate_.insert(node);
  } else if (message.has_report()) {
    accept(node, message.report());
  }
}

void Attempt::gather(const std::string& node, const pb::Contribution& contribution) {
  const auto size = static_cast<std::uint32_t>(spec_.ranks_size());
  const auto is_own = [&](std::uint32_t rank) {
    return rank < size && spec_.ranks(static_cast<int>(rank)).node() == node;
  };
  if (contribution.ranks().empty() || !std::ranges::all_of(contribution.ranks(), is_own)) {
    return;
  }
  Gathering& gathering = gatherings_[contribution.sequence()];
  gathering.arrived.insert(contribution.ranks().begin(), contribution.ranks().end());
  gathering.blobs[contribution.ranks(0)] = contribution.blob();
  if (gathering.arrived.size() == size && !aborted_) {
    pb::ToAgent message;
    message.mutable_gathered()->set_sequence(contribution.sequence());
    for (auto& [rank, blob] : gathering.blobs) {
      message.mutable_gathered()->add_blobs(std::move(blob));
    }
    gatherings_.erase(contribution.sequence());
    tell_waiting_nodes(std::move(message));
  }
}

void Attempt::accept(const std::string& node, pb::NodeReport report) {
  waiting_.erase(node);
  const pb::NodeReport& kept = reports_[node] = std::move(report);
  for (const pb::RankReport& entry : kept.ranks()) {
    const pb::TaskStatus status = entry.rank().status();
    if (spec_.ranks_cooperate() && status == pb::TASK_STATUS_TIMEOUT) {
      abort(status, entry.rank().reason());
    } else if (spec_.ranks_cooperate() && status != pb::TASK_STATUS_OK) {
      abort(pb::TASK_STATUS_CANCELLED, fmt::format("released, since {} cannot go on", node));
    }
  }
}

void Attempt::lose(const std::string& node, pb::TaskStatus status, const std::string& reason) {
  if (!waiting_.contains(node)) {
    return;
  }
  pb::NodeReport report;
  for (const pb::Rank& rank : spec_.ranks()) {
    if (rank.node() == node) {
      pb::Rank& lost = *report.add_ranks()->mutable_rank() = rank;
      lost.set_status(status);
      lost.set_reason(reason);
    }
  }
  accept(node, std::move(report));
}

void Attempt::abort(pb::TaskStatus status, const std::string& reason) {
  if (std::exchange(aborted_, true)) {
    return;
  }
  overdue_at_ = std::min(overdue_at_, Clock::now() + from_seconds(kReportGraceS));
  pb::ToAgent message;
  message.mutable_abort()->set_status(status);
  message.mutable_abort()->set_reason(reason);
  tell_waiting_nodes(std::move(message));
}

void Attempt::open_gate() {
  at_gate_.clear();
  pb::ToAgent message;
  message.set_gate_open(true);
  tell_waiting_nodes(std::move(message));
}

void Attempt::tell_waiting_nodes(pb::ToAgent message) const {
  message.set_attempt(spec_.attempt());
  const auto shared = std::make_shared<const pb::ToAgent>(std::move(message));
  for (const std::string& node : waiting_) {
    if (const auto link = nodes_.link(node)) {
      link->send(shared);
    }
  }
}

std::vector<std::string> Attempt::overdue_nodes() const {
  return Clock::now() > overdue_at_ ? to_vector(waiting_) : std::vector<std::string>{};
}

std::vector<std::uint32_t> Attempt::absent_ranks() const {
  std::vector<std::uint32_t> absent;
  for (const pb::Rank& rank : spec_.ranks()) {
    if (!gatherings_.empty() && !gatherings_.begin()->second.arrived.contains(rank.rank())) {
      absent.push_back(rank.rank());
    }
  }
  return absent;
}

}  // namespace fabricbench
