#include "agent/tasks/spool.h"

#include <fstream>

#include "tests/support/errors.h"

namespace fabricbench {
namespace {

pb::FromAgent report_of(const std::string& attempt, int samples = 0) {
  pb::FromAgent message;
  message.set_attempt(attempt);
  message.mutable_report()->add_ranks()->add_points()->mutable_samples_us()->Resize(samples, 1);
  return message;
}

TEST(Spool, KeepsTheNewestWithinItsBoundsAcrossARestart) {
  const TemporaryDirectory directory("/tmp");
  Spool spool(directory.path());
  for (size_t i = 0; i < Spool::kMaxReports + 2; ++i) {
    spool.put(report_of(std::to_string(i)));
  }
  EXPECT_EQ(spool.reports().front().attempt(), "2");
  std::ofstream(directory.path() / "report-00") << "half of a";
  EXPECT_EQ(Spool(directory.path()).reports().size(), Spool::kMaxReports);
  for (const char* attempt : {"a", "b", "c"}) {
    spool.put(report_of(attempt, 3'500'000));
  }
  EXPECT_EQ(spool.reports().size(), 2);
  EXPECT_EQ(list_directory(directory.path()).size(), 2);
}

TEST(Spool, AnAttemptsNameIsNoPath) {
  const TemporaryDirectory directory("/tmp");
  Spool(directory.path() / "spool").put(report_of("../escaped"));
  EXPECT_THAT(list_directory(directory.path()), ElementsAre("spool"));
}

TEST(Spool, AReportTooLargeToSendLosesOnlyItsSamples) {
  const TemporaryDirectory directory("/tmp");
  const pb::Point point =
      Spool(directory.path()).put(report_of("a", 5'000'000)).report().ranks(0).points(0);
  EXPECT_THAT(point.samples_us(), IsEmpty());
  EXPECT_THAT(point.remarks(), ElementsAre(HasSubstr("too many")));
}

}  // namespace
}  // namespace fabricbench
