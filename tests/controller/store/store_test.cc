#include "controller/store/store.h"

#include <google/protobuf/util/message_differencer.h>

#include <array>

#include "controller/store/backup.h"
#include "controller/store/schema.h"
#include "tests/support/runs.h"

namespace fabricbench {
namespace {

class StoreFile : public ::testing::Test {
 protected:
  Database raw() const { return {path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE}; }

  void back_up_to(const fs::path& copy) const {
    BackupFile file(copy);
    read_backup(path, directory.path(), [&](std::string_view bytes) {
      file.append(bytes);
      return true;
    });
    file.finish();
  }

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
  constexpr auto kSteps =
      std::to_array<Migration>({{.sql = "CREATE TABLE t (a); INSERT INTO t VALUES (7)"},
                                {.sql = "ALTER TABLE t ADD b DEFAULT 1"},
                                {.sql = "DELETE FROM t", .convert = [](const Database& database) {
                                   database.execute("nonsense");
                                 }}});
  migrate(raw(), path, std::span(kSteps).first(1));
  refusal([&] { migrate(raw(), path, kSteps); }, ErrorKind::unavailable);
  EXPECT_EQ(raw().single_integer("PRAGMA user_version"), 2);
  EXPECT_EQ(raw().single_integer("SELECT a + b FROM t"), 8);
}

TEST_F(StoreFile, AnOlderFormatIsBackedUpAsItIsAndReadWhileItsWriterIsRunning) {
  raw().execute("PRAGMA page_size = 16384; PRAGMA journal_mode = WAL");
  migrate(raw(), path, schema_migrations().first(2));
  raw().execute("INSERT INTO audit VALUES (1, 0, 'alice', '', 'submit', '')");
  const fs::path copy = directory.path() / "copy.db";
  back_up_to(copy);
  EXPECT_EQ(open_as_it_is(copy).single_integer("PRAGMA user_version"), 2);
  {
    const StoreLock older_controller(path);
    EXPECT_EQ(StoreReader(path).audit(1).entries(0).who(), "alice");
    EXPECT_THAT(StoreReader(path).list(0).runs(), IsEmpty());
    EXPECT_EQ(raw().single_integer("PRAGMA user_version"), 2);
  }
  EXPECT_EQ(StoreReader(path).audit(1).entries(0).who(), "alice");
  EXPECT_EQ(raw().single_integer("PRAGMA user_version"), schema_migrations().size());
}

TEST_F(StoreFile, ABackupHasNoNameUntilItIsWhole) {
  const Store store(path);
  const std::vector<std::string> before = list_directory(directory.path());
  BackupFile file(directory.path() / "copy.db");
  read_backup(path, directory.path(), [&](std::string_view bytes) {
    file.append(bytes);
    std::vector<std::string> during = list_directory(directory.path());
    // Only some file systems have files without a name.
    std::erase(during, "copy.db.partial");
    EXPECT_EQ(during, before);
    return true;
  });
  file.finish();
  EXPECT_EQ(list_directory(directory.path()).size(), before.size() + 1);
  EXPECT_THAT(StoreReader(directory.path() / "copy.db").list(0).runs(), IsEmpty());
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
