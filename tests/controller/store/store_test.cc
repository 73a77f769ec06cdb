#include "controller/store/store.h"

#include <google/protobuf/util/message_differencer.h>

#include <array>

#include "controller/store/schema.h"
#include "tests/support/runs.h"

namespace fabricbench {
namespace {

class StoreFile : public ::testing::Test {
 protected:
  Database raw() const { return {path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE}; }

  TemporaryDirectory directory{fs::temp_directory_path()};
  fs::path path = directory.path() / "results.db";
};

TEST_F(StoreFile, GivesBackExactlyWhatItWasGiven) {
  pb::Run run = plan_whole_run(test_run("benchmarks: [gemm]", 1, 1));
  run.set_name("x'); DROP TABLE runs; --");
  run.set_state(pb::RUN_STATE_RUNNING);
  Store store(path);
  store.create_run(run);
  store.save_tasks(run.id(), {run.tasks().data(), 1});
  EXPECT_THAT(store.unfinished_runs(), ElementsAre("1"));

  pb::Task& task = *run.mutable_tasks(0);
  task.set_status(pb::TASK_STATUS_OK);
  pb::Point& point = *task.add_points();
  (*point.mutable_params())["size_bytes"] = integer_value((1ULL << 60U) + 1);
  (*point.mutable_params())["sustain_s"] = number_value(4);
  (*point.mutable_metrics())["time_us"] = 0.1 + 0.2;
  point.add_samples_us(1.0 / 3);
  point.set_wrong(5'000'000'000);
  store.save_tasks(run.id(), {run.tasks().data(), 1});
  point.add_judgements()->set_metric("time_us");
  run.add_findings()->set_part("n1/gpu0");
  run.add_scaling()->set_efficiency(0.96);
  run.set_verdict(pb::VERDICT_FAIL);
  store.save_run(run);

  EXPECT_TRUE(
      google::protobuf::util::MessageDifferencer::Equals(StoreReader(path).load("latest"), run));
  EXPECT_EQ(raw().single_integer("SELECT params ->> 'sustain_s' FROM points"), 4);
  EXPECT_EQ(raw().single_integer("SELECT journal_mode = 'wal' FROM pragma_journal_mode"), 1);
  EXPECT_THAT(refusal([&] { store.load("2"); }, ErrorKind::not_found),
              HasSubstr("the latest is 1"));
}

TEST_F(StoreFile, HasOneWriterByAnyPath) {
  const Store first(path);
  fs::create_symlink(path, directory.path() / "link.db");
  EXPECT_THAT(
      refusal([&] { const Store second(directory.path() / "link.db"); }, ErrorKind::unavailable),
      HasSubstr("another fabricbench"));
}

TEST_F(StoreFile, MigrationsKeepDataAndAFailedOneChangesNothing) {
  constexpr std::array kSteps = {"CREATE TABLE t (a); INSERT INTO t VALUES (7)",
                                 "ALTER TABLE t ADD b DEFAULT 1", "DELETE FROM t; nonsense"};
  migrate(raw(), path, std::span(kSteps).first(1));
  refusal([&] { migrate(raw(), path, kSteps); }, ErrorKind::unavailable);
  EXPECT_EQ(raw().single_integer("PRAGMA user_version"), 2);
  EXPECT_EQ(raw().single_integer("SELECT a + b FROM t"), 8);
}

TEST_F(StoreFile, LeavesANewerOrForeignFileAsItIs) {
  raw().execute("CREATE TABLE theirs (a)");
  const std::string before = read_file(path, SIZE_MAX);
  EXPECT_THAT(refusal([&] { const Store store(path); }), HasSubstr("another program's database"));
  EXPECT_EQ(read_file(path, SIZE_MAX), before);
  fs::remove(path);
  {
    const Store store(path);
  }
  raw().execute("PRAGMA user_version = 99");
  EXPECT_THAT(refusal([&] { const Store store(path); }), HasSubstr("has format 99"));
  EXPECT_THAT(refusal([&] { const StoreReader reader(path); }), HasSubstr("has format 99"));
}

}  // namespace
}  // namespace fabricbench
