#include "controller/schedule/timetable.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "common/error.h"
#include "common/text.h"
#include "common/units.h"
#include "controller/schedule/cron.h"

namespace fabricbench {
namespace {

constexpr size_t kMaxSchedules = 100;
// A start that is no later than this is on time.
constexpr double kPunctualS = 60;
constexpr std::int64_t kPauseAfterErrorMs = 10'000;
// After years of downtime, counting every missed minute would take too long.
constexpr int kMostMissesCounted = 10'000;

}  // namespace

Timetable::Timetable(Store& store, Submit submit, const TimeSource& time)
    : store_(store), submit_(std::move(submit)), time_(time) {
  for (const pb::Schedule& schedule : store.records<pb::Schedule>()) {
    schedules_[schedule.name()] = schedule;
  }
}

void Timetable::add(pb::Schedule schedule, const Caller& caller) {
  const std::string name = schedule.name();
  if (name.empty() || name.size() > 63 ||
      to_lower(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") !=
          std::string::npos) {
    fail(ErrorKind::bad_input,
         "a schedule's name is 1 to 63 letters, digits, dots, dashes and underscores");
  }
  if (schedules_.contains(name)) {
    fail(ErrorKind::bad_input, "there is a schedule named {}; remove it first", name);
  }
  if (schedules_.size() >= kMaxSchedules) {
    fail(ErrorKind::unavailable, "there may be {} schedules", kMaxSchedules);
  }
  if (!(schedule.catch_up_s() >= 0) || schedule.cron().size() > 1000) {
    fail(ErrorKind::bad_input, "the time to catch up is negative, or the cron line is too long");
  }
  schedule.set_next_unix_ms(
      Cron(schedule.cron(), schedule.time_zone()).next_unix_ms(time_.unix_ms()));
  const pb::SubmitRequest& request = schedule.request();
  schedule.set_job(
      printable((request.has_file() ? request.file().name() : request.name()).substr(0, 200)));
  schedule.set_added_by(printable(caller.name));
  schedule.clear_last_run();
  schedule.clear_last_outcome();
  schedule.clear_missed();
  store_.together([&] {
    store_.save_record(name, schedule);
    store_.record(caller, "schedule",
                  fmt::format("{}: {} at {}", name, schedule.job(), schedule.cron()));
  });
  schedules_[name] = std::move(schedule);
}

void Timetable::remove(const std::string& name, const Caller& caller) {
  if (!schedules_.contains(name)) {
    fail(ErrorKind::not_found, "no schedule is named '{}'", printable(name.substr(0, 80)));
  }
  store_.together([&] {
    store_.erase_record<pb::Schedule>(name);
    store_.record(caller, "unschedule", name);
  });
  schedules_.erase(name);
}

void Timetable::tick() {
  const std::int64_t now_unix_ms = time_.unix_ms();
  for (auto& [name, schedule] : schedules_) {
    try {
      if (schedule.next_unix_ms() <= now_unix_ms && now_unix_ms >= paused_until_unix_ms_) {
        fire(schedule, now_unix_ms);
      }
    } catch (const std::exception& error) {
      spdlog::error("schedule {}: {}", name, error.what());
      paused_until_unix_ms_ = now_unix_ms + kPauseAfterErrorMs;
    }
  }
}

void Timetable::fire(pb::Schedule& schedule, std::int64_t now_unix_ms) {
  const Cron cron(schedule.cron(), schedule.time_zone());
  pb::Schedule updated = schedule;
  std::int64_t due_unix_ms = schedule.next_unix_ms();
  int passed = 1;
  while (passed < kMostMissesCounted && cron.next_unix_ms(due_unix_ms) <= now_unix_ms) {
    ++passed;
    due_unix_ms = cron.next_unix_ms(due_unix_ms);
  }
  // Saved as missed first, so that a controller that dies here never starts it twice.
  updated.set_next_unix_ms(cron.next_unix_ms(now_unix_ms));
  updated.set_missed(schedule.missed() + passed);
  updated.set_last_outcome("missed: the controller was not running");
  store_.save_record(updated.name(), updated);
  schedule = std::move(updated);

  if (static_cast<double>(now_unix_ms - due_unix_ms) / 1e3 <=
      std::max(kPunctualS, schedule.catch_up_s())) {
    try {
      // Retention may have deleted that run, so it is looked for among those that have not ended.
      if (std::ranges::count(store_.unfinished_runs(), schedule.last_run()) > 0) {
        fail(ErrorKind::unavailable, "run {} had not ended", schedule.last_run());
      }
      schedule.set_last_run(
          submit_(schedule.request(), {.name = "schedule " + schedule.name()}).id());
      schedule.set_last_outcome("started run " + schedule.last_run());
      schedule.set_missed(schedule.missed() - 1);
    } catch (const Error& error) {
      schedule.set_last_outcome(fmt::format("missed: {}", printable(error.what())));
    }
  }
  spdlog::info("schedule {}: {}", schedule.name(), schedule.last_outcome());
  store_.save_record(schedule.name(), schedule);
}

pb::ScheduleList list_schedules(const StoreReader& store) {
  pb::ScheduleList list;
  for (pb::Schedule& schedule : store.records<pb::Schedule>()) {
    schedule.clear_request();
    *list.add_schedules() = std::move(schedule);
  }
  return list;
}

}  // namespace fabricbench
