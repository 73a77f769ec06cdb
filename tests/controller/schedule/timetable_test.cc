#include "controller/schedule/timetable.h"
#include "common/files.h"
#include "controller/schedule/cron.h"
#include "tests/support/errors.h"
#include "tests/support/manual_time.h"

namespace fabricbench {
namespace {

std::int64_t at_utc(const std::string& text) {
  absl::Time time;
  EXPECT_TRUE(absl::ParseTime("%Y-%m-%d %H:%M", text, &time, nullptr));
  return absl::ToUnixMillis(time);
}

std::vector<std::string> due_times(const std::string& line, const std::string& zone,
                                   const std::string& from, int count) {
  const Cron cron(line, zone);
  std::vector<std::string> times;
  for (std::int64_t time = at_utc(from); count > 0; --count) {
    time = cron.next_unix_ms(time);
    times.push_back(
        absl::FormatTime("%m-%d %H:%M", absl::FromUnixMillis(time), absl::UTCTimeZone()));
  }
  return times;
}

TEST(Cron, ReadsListsRangesStepsAndNames) {
  EXPECT_THAT(due_times("*/20 9-10 * * *", "UTC", "2026-01-01 10:20", 2),
              ElementsAre("01-01 10:40", "01-02 09:00"));
  EXPECT_THAT(due_times("0 0 * FEB fri-sun", "UTC", "2026-01-01 00:00", 3),
              ElementsAre("02-01 00:00", "02-06 00:00", "02-07 00:00"));
  // With both a day and a weekday, either will do.
  EXPECT_THAT(due_times("0 0 2 * 1", "UTC", "2026-01-01 00:00", 2),
              ElementsAre("01-02 00:00", "01-05 00:00"));
  EXPECT_THAT(due_times("@weekly", "Asia/Kolkata", "2026-01-01 00:00", 1),
              ElementsAre("01-03 18:30"));
  EXPECT_THAT(due_times("0 0 29 2 *", "UTC", "2026-01-01 00:00", 1), ElementsAre("02-29 00:00"));
}

TEST(Cron, RunsOnceOnTheNightsThatTheClocksChange) {
  EXPECT_THAT(due_times("30 2 * * *", "Europe/Berlin", "2026-03-28 00:00", 3),
              ElementsAre("03-28 01:30", "03-29 01:00", "03-30 00:30"));
  EXPECT_THAT(due_times("30 2 * * *", "Europe/Berlin", "2026-10-24 00:00", 3),
              ElementsAre("10-24 00:30", "10-25 00:30", "10-26 01:30"));
  EXPECT_THAT(due_times("30 * * * *", "Europe/Berlin", "2026-10-25 00:00", 3),
              ElementsAre("10-25 00:30", "10-25 01:30", "10-25 02:30"));
}

TEST(Cron, NamesWhatIsWrong) {
  const auto complaint = [](const char* line, const char* zone) {
    return refusal([&] { Cron(line, zone).next_unix_ms(0); });
  };
  EXPECT_THAT(complaint("60 * * * *", "UTC"), HasSubstr("a minute from 0 to 59"));
  EXPECT_THAT(complaint("* * * *", "UTC"), HasSubstr("not a cron line"));
  EXPECT_THAT(complaint("0 0 30 2 *", "UTC"), HasSubstr("never comes"));
  EXPECT_THAT(complaint("*/0 * * * *", "UTC"), HasSubstr("a step"));
  EXPECT_THAT(complaint("@daily", "/etc/localtime"), HasSubstr("not a time zone"));
}

class Schedules : public ::testing::Test {
 protected:
  Schedules() {
    pb::Schedule schedule;
    schedule.set_name("night");
    schedule.set_cron("0 2 * * *");
    schedule.set_time_zone("UTC");
    schedule.set_catch_up_s(3600);
    restart().add(schedule, {});
  }

  Timetable restart() {
    return Timetable(
        store,
        [this](const pb::SubmitRequest&, const Caller&) {
          run = {};
          run.set_state(pb::RUN_STATE_QUEUED);
          store.create_run(run);
          return store.summary(run.id());
        },
        time);
  }

  pb::Schedule after_tick(const std::string& when) {
    time.advance(std::chrono::milliseconds(at_utc(when) - time.unix_ms()));
    restart().tick();
    return list_schedules(store).schedules(0);
  }

  ManualTime time{at_utc("2026-01-01 12:00")};
  TemporaryDirectory directory{"/tmp"};
  Store store{directory.path() / "results.db"};
  pb::Run run;
};

TEST_F(Schedules, StartOnceAndNeverOverlap) {
  EXPECT_FALSE(after_tick("2026-01-02 01:59").has_last_run());
  EXPECT_EQ(after_tick("2026-01-02 02:00").last_outcome(), "started run 1");
  EXPECT_EQ(after_tick("2026-01-02 02:00").missed(), 0);
  EXPECT_EQ(after_tick("2026-01-03 02:00").last_outcome(), "missed: run 1 had not ended");
  run.set_verdict(pb::VERDICT_PASS);
  store.save_run(run);
  EXPECT_EQ(after_tick("2026-01-04 02:00").last_outcome(), "started run 2");
}

TEST_F(Schedules, CatchUpOnlyTheLatestAndOnlyInTime) {
  EXPECT_EQ(after_tick("2026-01-02 03:01").last_outcome(),
            "missed: the controller was not running");
  const pb::Schedule schedule = after_tick("2026-01-06 02:59");
  EXPECT_EQ(schedule.last_outcome(), "started run 1");
  EXPECT_EQ(schedule.missed(), 4);
  EXPECT_EQ(schedule.next_unix_ms(), at_utc("2026-01-07 02:00"));
}

}  // namespace
}  // namespace fabricbench
