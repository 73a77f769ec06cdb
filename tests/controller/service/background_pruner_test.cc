#include "controller/service/background_pruner.h"

#include <atomic>

#include "tests/support/errors.h"
#include "tests/support/manual_time.h"

namespace fabricbench {
namespace {

TEST(BackgroundPruner, SummarisesARunOnceItIsOldAndOutlastsAFailedWrite) {
  const TemporaryDirectory directory(fs::temp_directory_path());
  const fs::path path = directory.path() / "results.db";
  ManualTime time;
  Store store(path);
  pb::Run run;
  run.set_state(pb::RUN_STATE_FINISHED);
  run.set_verdict(pb::VERDICT_PASS);
  run.set_finished_unix_ms(time.unix_ms());
  store.add_ended_run(run, {});

  std::atomic<bool> is_disk_full = true;
  const auto write = [&](const std::function<void(Store&)>& share) {
    if (is_disk_full) {
      throw Error(ErrorKind::unavailable, "the disk is full");
    }
    store.together([&] { share(store); });
  };
  const BackgroundPruner pruner({.results_s = 86400}, path, write, time);
  const auto is_summarised_after = [&](Clock::duration wait) {
    EXPECT_TRUE(time.wait_for_sleepers());
    time.advance(wait);
    EXPECT_TRUE(time.wait_for_sleepers());
    return StoreReader(path).summary("1").summarised();
  };
  EXPECT_FALSE(is_summarised_after(std::chrono::hours(23)));
  EXPECT_FALSE(is_summarised_after(std::chrono::hours(2)));
  is_disk_full = false;
  EXPECT_TRUE(is_summarised_after(std::chrono::minutes(10)));
}

}  // namespace
}  // namespace fabricbench
