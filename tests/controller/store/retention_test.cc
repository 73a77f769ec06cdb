#include "controller/store/retention.h"

#include <google/protobuf/util/message_differencer.h>

#include "controller/history/history.h"
#include "proto/fleet.pb.h"
#include "tests/support/errors.h"

namespace fabricbench {
namespace {

class Retention : public ::testing::Test {
 protected:
  static constexpr double kDayS = 86400;
  static constexpr std::int64_t kDayMs = 86'400'000;

  // A run that ends on the next day, with one task of `points` points for each of those nodes.
  pb::Run add_run(const std::vector<std::string>& nodes = {"n1", "n2"}, int points = 2) {
    pb::Run run;
    run.set_name("nightly");
    run.set_state(pb::RUN_STATE_FINISHED);
    run.set_verdict(pb::VERDICT_DEGRADED);
    run.set_finished_unix_ms(++today * kDayMs);
    run.add_findings()->set_part("n1/gpu0");
    run.add_scaling()->set_efficiency(0.96);
    for (const std::string& node : nodes) {
      run.mutable_manifest()->add_nodes()->set_name(node);
      pb::Task& task = *run.add_tasks();
      task.set_id(run.tasks_size());
      task.set_benchmark("gemm");
      task.set_status(pb::TASK_STATUS_OK);
      task.add_nodes(node);
      for (int i = 0; i < points; ++i) {
        pb::Point& point = *task.add_points();
        point.set_node(node);
        (*point.mutable_metrics())["tflops"] = static_cast<double>(today);
        point.mutable_samples_us()->Resize(30, 1);
        point.add_judgements()->set_met(true);
      }
    }
    store.add_ended_run(run, {});
    return run;
  }

  void add_runs(int count) {
    for (int i = 0; i < count; ++i) {
      add_run();
    }
  }

  Expired expired(const RetentionPolicy& policy) const {
    return find_expired(store, policy, (today * kDayMs) + 1);
  }
  void write(const std::function<void(Store&)>& share) {
    store.together([&] { share(store); });
  }
  Expired carry_out(const Expired& due) {
    return prune(due, store, [this](const auto& share) { write(share); }, {.name = "me"});
  }
  Expired apply(const RetentionPolicy& policy) { return carry_out(expired(policy)); }

  std::vector<int> stored_runs() const {
    std::vector<int> ids;
    const pb::RunList list = store.list(0);
    for (const pb::RunSummary& run : list.runs()) {
      ids.insert(ids.begin(), std::stoi(run.id()));
    }
    return ids;
  }
  std::int64_t number(const char* sql) const { return store.database().single_integer(sql); }

  TemporaryDirectory directory{fs::temp_directory_path()};
  Store store{directory.path() / "results.db"};
  std::int64_t today = 0;
};

TEST_F(Retention, DropsNothingUnlessAsked) {
  add_runs(3);
  today += 10'000;
  EXPECT_TRUE(expired({}).empty());
}

TEST_F(Retention, EachTierTakesTheRunsOfItsAge) {
  add_runs(6);
  const RetentionPolicy policy{.samples_s = kDayS, .results_s = 2 * kDayS, .runs_s = 4 * kDayS};
  EXPECT_EQ(describe_pruning(apply(policy)),
            "deleted 2 runs from 1 to 2, summarised 2 runs from 3 to 4, thinned run 5");
  EXPECT_THAT(stored_runs(), ElementsAre(3, 4, 5, 6));
  EXPECT_EQ(store.load("5").tasks(0).points(0).samples_us_size(), 8);
  EXPECT_EQ(store.load("6").tasks(0).points(0).samples_us_size(), 30);
  EXPECT_EQ(number("SELECT count(*) FROM v_retention WHERE summarised"), 2);
  EXPECT_EQ(number("SELECT count(*) FROM v_retention WHERE thinned"), 3);
  EXPECT_EQ(store.audit(1).entries(0).action(), "prune");
  EXPECT_THAT(refusal([&] { store.load("2"); }, ErrorKind::not_found),
              HasSubstr("retention has deleted"));
  EXPECT_TRUE(expired(policy).empty());
}

TEST_F(Retention, ASummaryKeepsTheVerdictAndSaysWhatWasMeasured) {
  pb::Run before = add_run();
  add_run();
  apply({.results_s = kDayS});
  pb::Run after = store.load("1");
  EXPECT_TRUE(after.summarised() && after.thinned() && store.summary("1").summarised());
  EXPECT_THAT(after.notes(), ElementsAre(HasSubstr("dropped this run's 2 tasks and 4 results")));
  ASSERT_EQ(after.dropped_tasks_size(), 1);
  EXPECT_EQ(after.dropped_tasks(0).status(), pb::TASK_STATUS_OK);
  EXPECT_THAT(refusal([&] { store.set_baseline("1", true, {}); }),
              HasSubstr("cannot be a baseline"));

  before.clear_tasks();
  after.clear_summarised();
  after.clear_thinned();
  after.clear_notes();
  after.clear_dropped_tasks();
  EXPECT_TRUE(google::protobuf::util::MessageDifferencer::Equals(before, after));
  for (const char* table : {"tasks", "task_nodes", "points", "judgements"}) {
    EXPECT_EQ(number(fmt::format("SELECT count(*) FROM {} WHERE run_id = 1", table).c_str()), 0);
  }
}

TEST_F(Retention, SparesWhatIsStillNeeded) {
  add_runs(12);
  store.set_baseline("1", true, {});
  pb::Fault open;
  open.mutable_finding()->set_since_run("2");
  open.set_last_run("3");
  open.add_limits_in_runs("4");
  store.save_record("open", open);
  pb::Fault resolved;
  resolved.set_last_run("5");
  resolved.set_resolved_run("6");
  store.save_record("resolved", resolved);
  pb::Schedule schedule;
  schedule.mutable_request()->set_rerun_of("7");
  store.save_record("again", schedule);
  pb::Trend trend;
  pb::Series& extended = *trend.add_series();
  extended.add_runs(8);
  extended.add_runs(12);
  pb::Series& abandoned = *trend.add_series();
  abandoned.add_runs(9);
  store.save_record("gpu", trend);
  pb::Run unfinished;
  unfinished.set_state(pb::RUN_STATE_QUEUED);
  unfinished.set_rerun_of("10");
  store.create_run(unfinished);

  EXPECT_EQ(apply({.runs_s = kDayS}).spared_runs, 6);
  EXPECT_THAT(stored_runs(), ElementsAre(1, 2, 3, 4, 7, 8, 10, 12, 13));
  EXPECT_EQ(number("SELECT group_concat(DISTINCT run_id) = '1,4,12' FROM tasks"), 1);
  EXPECT_EQ(number("SELECT count(*) FROM records"), 4);
}

TEST_F(Retention, LeavesARunThatWasPinnedMeanwhile) {
  add_runs(4);
  const Expired due = expired({.samples_s = kDayS, .results_s = 2 * kDayS, .runs_s = 3 * kDayS});
  for (const char* run : {"1", "2", "3"}) {
    store.set_baseline(run, true, {});
  }
  EXPECT_TRUE(carry_out(due).empty());
  EXPECT_EQ(number("SELECT count(*) FROM v_retention WHERE NOT thinned"), 4);
}

TEST_F(Retention, KeepsTheLastResultsOfANodeThatLaterRunsMissed) {
  add_runs(2);
  add_run({"n1"});
  const pb::NodeHistory before = store.history("n2", 1);
  EXPECT_FALSE(before.has_dropped_through_run());
  apply({.results_s = kDayS});
  const pb::NodeHistory missed = store.history("n2", 0);
  ASSERT_EQ(missed.entries_size(), 2);
  EXPECT_TRUE(
      google::protobuf::util::MessageDifferencer::Equals(missed.entries(0), before.entries(0)));
  EXPECT_EQ(missed.dropped_through_run(), "2");
  EXPECT_EQ(store.history("n1", 0).entries_size(), 2);
  EXPECT_FALSE(store.history("n1", 1).has_dropped_through_run());

  apply({.runs_s = kDayS});
  EXPECT_THAT(refusal([&] { node_history(store, "n2", 0); }, ErrorKind::not_found),
              HasSubstr("retention has dropped"));

  pb::Fault fault;
  fault.mutable_finding()->add_nodes("n2");
  store.save_record("n2", fault);
  EXPECT_EQ(node_history(store, "n2", 0).faults_size(), 1);
}

TEST_F(Retention, KeepsANodesFailuresBesideItsLastResults) {
  add_run({"n2"}, 1);
  add_run({"n2"}, 1);
  store.database().execute("UPDATE tasks SET status = 'failed' WHERE run_id = 2");
  add_run({"n1"});
  apply({.results_s = kDayS});
  const pb::NodeHistory history = store.history("n2", 0);
  ASSERT_EQ(history.entries_size(), 2);
  EXPECT_EQ(history.entries(0).status(), pb::TASK_STATUS_FAILED);
  EXPECT_EQ(history.entries(1).status(), pb::TASK_STATUS_OK);
}

TEST_F(Retention, AFailureThatWasSummarisedFirstDoesNotReplaceTheLastResults) {
  add_run({"n2"}, 1);
  add_run({"n2"}, 1);
  store.database().execute("UPDATE tasks SET status = 'failed' WHERE run_id = 2");
  add_run({"n1"});
  store.set_baseline("1", true, {});
  apply({.results_s = kDayS});
  store.set_baseline("1", false, {});
  apply({.results_s = kDayS});
  EXPECT_EQ(number("SELECT count(*) FROM tasks WHERE run_id = 1"), 0);
  EXPECT_EQ(store.history("n2", 0).entries_size(), 2);
}

TEST_F(Retention, ALargeRunGoesInSharesAndIsNeverSeenHalfGone) {
  add_run({"n1", "n2", "n3"}, 2500);
  add_run();
  std::stop_source stop;
  const auto write_once = [&](const std::function<void(Store&)>& share) {
    write(share);
    stop.request_stop();
  };
  prune(expired({.results_s = kDayS}), store, write_once, {}, stop.get_token());
  EXPECT_GT(number("SELECT count(*) FROM tasks WHERE run_id = 1"), 0);
  EXPECT_THAT(store.load("1").tasks(), IsEmpty());

  apply({.results_s = kDayS});
  EXPECT_EQ(number("SELECT count(*) FROM tasks WHERE run_id = 1"), 0);
  EXPECT_EQ(store.load("1").dropped_tasks(0).points(), 7500);
}

TEST_F(Retention, NoRunIdIsGivenTwice) {
  add_runs(2);
  // Of a measured run, the latest would be spared.
  store.database().execute("UPDATE runs SET origin = 'imported'");
  apply({.runs_s = 0});
  store.compact();
  EXPECT_THAT(stored_runs(), IsEmpty());
  EXPECT_EQ(add_run().id(), "3");
}

TEST_F(Retention, TheFileStopsGrowingAndCanShrink) {
  const auto pages_after = [&](int nights) {
    for (int night = 0; night < nights; ++night) {
      add_run({"n1", "n2"}, 200);
      apply({.results_s = 2 * kDayS, .runs_s = 4 * kDayS});
    }
    return number("PRAGMA page_count");
  };
  const std::int64_t steady = pages_after(6);
  EXPECT_LE(pages_after(12), steady + 4);
  apply({.results_s = 0});
  store.compact();
  EXPECT_EQ(number("PRAGMA freelist_count"), 0);
  EXPECT_LT(number("PRAGMA page_count"), steady);
}

TEST_F(Retention, AuditRecordsHaveAnAgeOfTheirOwn) {
  add_runs(3);
  store.database().execute("UPDATE audit SET unix_ms = id * 86400000");
  EXPECT_EQ(expired({.runs_s = kDayS}).audit_entries, 0);
  EXPECT_EQ(apply({.audit_s = kDayS}).audit_entries, 2);
  const pb::AuditLog log = store.audit(0);
  ASSERT_EQ(log.entries_size(), 2);
  EXPECT_EQ(log.entries(0).subject(), "deleted 2 audit records");
}

}  // namespace
}  // namespace fabricbench
