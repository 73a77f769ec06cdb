#include "agent/tasks/task_news.h"

#include <algorithm>

#include "domain/agent_protocol.h"

namespace fabricbench {
namespace {

// Thousands of nodes report to one controller.
constexpr double kProgressIntervalS = 0.5;

}  // namespace

// The node is as far along as its slowest rank.
void TaskNews::send_progress() {
  const pb::Phase& slowest = std::ranges::min_element(ranks_.all(), {}, [](const LocalRank& local) {
                               return std::pair(local.ended.has_value(), local.phase.cases_done());
                             })->phase;
  if (slowest.name() == sent_phase_ || ranks_.elapsed_s() - phase_sent_at_s_ < kProgressIntervalS) {
    return;
  }
  phase_sent_at_s_ = ranks_.elapsed_s();
  sent_phase_ = slowest.name();
  pb::FromAgent message;
  *message.mutable_phase() = slowest;
  uplink_(std::move(message));
}

// Sent at once, so that it cannot die with the agent and be hidden by a good second try. This
// interim report becomes the final one if the agent sends no other.
void TaskNews::send_hardware_failure() {
  if (has_sent_failure_ ||
      std::ranges::none_of(ranks_.all(), shows_hardware_failure, &LocalRank::report)) {
    return;
  }
  has_sent_failure_ = true;
  pb::FromAgent message;
  for (const LocalRank& local : ranks_.all()) {
    pb::RankReport& report = *message.mutable_interim()->add_ranks();
    report = local.report;
    pb::Rank& rank = *report.mutable_rank();
    if (!local.ended) {
      rank.set_status(pb::TASK_STATUS_CANCELLED);
      set_reason(
          {.code = pb::REASON_CODE_AGENT_LOST, .text = "its agent ended before the task did"},
          rank);
      rank.set_phase(local.phase.name());
    }
    blot_secrets(rank);
  }
  uplink_(std::move(message));
}

}  // namespace fabricbench
