#pragma once

#include <functional>
#include <map>

#include "common/clock/time_source.h"
#include "controller/store/store.h"

namespace fabricbench {

// The stored schedules. Like the scheduler, it lives on the event loop.
class Timetable {
 public:
  // Starts a run, or throws why not.
  using Submit = std::function<pb::RunSummary(const pb::SubmitRequest&, const Caller&)>;

  Timetable(Store& store, Submit submit, const TimeSource& time = real_time());

  // Throws bad_input for a bad line or zone, or a name that is taken.
  void add(pb::Schedule schedule, const Caller& caller);
  void remove(const std::string& name, const Caller& caller);
  // Starts what is due. It does not throw.
  void tick();

  // For callers that still pass the time.
  void add(pb::Schedule schedule, const Caller& caller, std::int64_t /*now_unix_ms*/) {
    add(std::move(schedule), caller);
  }
  void tick(std::int64_t /*now_unix_ms*/) { tick(); }

 private:
  void fire(pb::Schedule& schedule, std::int64_t now_unix_ms);

  Store& store_;
  Submit submit_;
  const TimeSource& time_;
  std::map<std::string, pb::Schedule> schedules_;
  std::int64_t paused_until_unix_ms_ = 0;
};

// Without their requests, which may hold whole files.
pb::ScheduleList list_schedules(const StoreReader& store);

}  // namespace fabricbench
