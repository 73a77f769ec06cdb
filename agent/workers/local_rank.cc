#include "agent/workers/local_rank.h"

#include "agent/config/secrets.h"
#include "common/text.h"
#include "domain/agent_protocol.h"

namespace fabricbench {
namespace {

constexpr int kMaxTimelinePhases = 200;

}  // namespace

void LocalRank::enter(const pb::Phase& next, double elapsed_s) {
  phase = next;
  if (rank().timeline_size() < kMaxTimelinePhases) {
    pb::PhaseStart& start = *report.mutable_rank()->add_timeline();
    start.set_name(next.name());
    start.set_kind(next.kind());
    start.set_elapsed_us(static_cast<std::uint64_t>(elapsed_s * 1e6));
  }
}

void LocalRank::yield_to_tenant(const Reason& reason) {
  pb::Rank& own = *report.mutable_rank();
  own.set_yielded(true);
  if (!shows_hardware_failure(report)) {
    report.clear_points();
    own.set_status(pb::TASK_STATUS_PREEMPTED);
    set_reason(reason, own);
    own.clear_phase();
    own.clear_output_tail();
  }
}

bool LocalRank::clean_up(Clock::time_point deadline) {
  if (!worker) {
    return true;
  }
  pb::Rank& own = *report.mutable_rank();
  const bool gone = worker->kill(deadline);
  if (!gone) {
    own.set_status(pb::TASK_STATUS_FAILED);
    own.set_hardware_fault(true);
    own.set_reason(
        trim(own.reason() + " (the worker is stuck in the kernel and cannot be killed)"));
    if (!own.has_reason_code()) {
      own.set_reason_code(pb::REASON_CODE_WORKER_CRASHED);
    }
  }
  if (own.status() != pb::TASK_STATUS_OK && !worker->output_tail().empty()) {
    own.set_output_tail(worker->output_tail());
  }
  return gone;
}

void blot_secrets(pb::Rank& rank) {
  const Environment environment = current_environment();
  if (rank.has_reason()) {
    rank.set_reason(without_secrets(rank.reason(), environment));
  }
  if (rank.has_output_tail()) {
    rank.set_output_tail(without_secrets(rank.output_tail(), environment));
  }
  for (auto& [name, value] : *rank.mutable_conditions()) {
    value = without_secrets(value, environment);
  }
}

}  // namespace fabricbench
