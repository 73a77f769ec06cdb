#include "controller/schedule/progress_board.h"

#include "common/error.h"

namespace fabricbench {
namespace {

constexpr int kMostEventsAtOnce = 500;

}  // namespace

void ProgressBoard::show(pb::RunState state, const std::string& activity, double fraction_done) {
  const std::scoped_lock lock(mutex_);
  progress_.set_waiting(false);
  update(state, activity, fraction_done);
}

void ProgressBoard::show_waiting(pb::RunState state, const std::string& activity) {
  const std::scoped_lock lock(mutex_);
  progress_.set_waiting(true);
  update(state, activity, 0);
}

void ProgressBoard::update(pb::RunState state, const std::string& activity, double fraction_done) {
  if (state != progress_.state() || activity != progress_.activity()) {
    progress_.set_state(state);
    progress_.set_activity(activity);
    progress_.set_fraction_done(std::max(progress_.fraction_done(), fraction_done));
    ++version_;
  }
}

void ProgressBoard::add_event(const std::string& event) {
  const std::scoped_lock lock(mutex_);
  events_.push_back(event);
  ++version_;
}

void ProgressBoard::show_problem(const std::string& message) {
  // Only this thread changes the events.
  if (events_.empty() || events_.back() != message) {
    add_event(message);
  }
}

void ProgressBoard::show_failure(const std::string& message) {
  const std::scoped_lock lock(mutex_);
  failure_ = message;
  ++version_;
}

bool ProgressBoard::is_final() const {
  const std::scoped_lock lock(mutex_);
  return has_ended(progress_.state()) || !failure_.empty();
}

std::optional<pb::RunProgress> ProgressBoard::poll(Cursor& cursor) const {
  const std::scoped_lock lock(mutex_);
  if (version_ == cursor.version) {
    return std::nullopt;
  }
  if (!failure_.empty()) {
    throw Error(ErrorKind::unavailable, failure_);
  }
  pb::RunProgress progress = progress_;
  // A watcher that is far behind gets the latest, which keeps the message small.
  const int first =
      std::max(cursor.events_seen, static_cast<int>(events_.size()) - kMostEventsAtOnce);
  if (first > cursor.events_seen) {
    progress.add_events(fmt::format("({} events left out)", first - cursor.events_seen));
  }
  progress.mutable_events()->Add(events_.begin() + first, events_.end());
  cursor = {.version = version_, .events_seen = static_cast<int>(events_.size())};
  return progress;
}

}  // namespace fabricbench
