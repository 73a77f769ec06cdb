#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "common/names.h"
#include "proto/client_api.pb.h"

namespace fabricbench {

// What one run is doing, written by the scheduler and read by any number of watchers.
class ProgressBoard {
 public:
  // A watcher's place.
  struct Cursor {
    std::uint64_t version = 0;
    int events_seen = 0;
  };

  explicit ProgressBoard(const std::string& run_id) { progress_.set_id(run_id); }

  void show(pb::RunState state, const std::string& activity, double fraction_done);
  // `activity` names what the run is waiting for.
  void show_waiting(pb::RunState state, const std::string& activity);
  void add_event(const std::string& event);
  // As an event, unless it is the latest already.
  void show_problem(const std::string& message);
  // The run cannot go on, and its end could not be stored.
  void show_failure(const std::string& message);

  // What has changed since the cursor, if anything has. Throws after a failure.
  std::optional<pb::RunProgress> poll(Cursor& cursor) const;
  // True once the run has ended or failed.
  bool is_final() const;

 private:
  void update(pb::RunState state, const std::string& activity, double fraction_done);

  mutable std::mutex mutex_;
  std::uint64_t version_ = 0;
  pb::RunProgress progress_;
  std::vector<std::string> events_;
  std::string failure_;
};

inline bool has_ended(pb::RunState state) {
  return state == pb::RUN_STATE_FINISHED || state == pb::RUN_STATE_CANCELLED;
}

}  // namespace fabricbench
