// How deploy/custom/dcgm_diag.py tells a fault of the hardware from one of the set-up.
#include "tests/support/programs.h"

namespace fabricbench {
namespace {

class DcgmDiag : public ProgramTest {
 protected:
  // The script's count of hardware failures, or -1 if it gives no result. The report has one test,
  // whose first GPU passes.
  int failures_in(const std::string& section, Json test) {
    test["results"].push_back({{"status", "Pass"}});
    Json report;
    report["DCGM Diagnostic"]["test_categories"][0] = {{"category", section},
                                                       {"tests", Json::array({test})}};
    write_text(path("bin/dcgmi"), "#!/bin/sh\necho '" + report.dump() + "'\nexit 226\n");
    fs::permissions(path("bin/dcgmi"), fs::perms::owner_all);
    const Finished done =
        start_command(
            {"python3", SOURCE_DIR "/deploy/custom/dcgm_diag.py", "1"},
            {{"PATH", path("bin").string() + ":" + environment_variable("PATH").value_or("")}})
            .wait();
    EXPECT_THAT(done.err, ::testing::Not(HasSubstr("Traceback")));
    return done.exit_code == 0 ? done.json()["wrong"].get<int>() : -1;
  }

  static Json failing(const Json& error) {
    return {{"status", "Fail"}, {"warnings", Json::array({error})}};
  }

  int failures_with(const std::string& section, const Json& error) {
    return failures_in(section, {{"results", Json::array({failing(error)})},
                                 {"test_summary", {{"status", "Fail"}}}});
  }
};

TEST_F(DcgmDiag, TheErrorsCategoryDecidesAndNotTheSection) {
  for (const int category : {5, 9, 10, 15}) {
    EXPECT_EQ(failures_with("Deployment", {{"error_category", category}, {"error_id", 80}}), 1);
  }
  for (const int category : {3, 8, 16}) {
    EXPECT_EQ(failures_with("Hardware", {{"error_category", category}}), -1) << category;
  }
  EXPECT_EQ(failures_with("Hardware", {{"error_category", 10}, {"error_id", 55}}), -1)
      << "ECC is off";
  EXPECT_EQ(failures_in("Deployment", {{"test_summary", failing({{"error_category", 12}})}}), 1);
}

TEST_F(DcgmDiag, AnOlderReportIsJudgedByItsErrorAndSection) {
  EXPECT_EQ(failures_with("Deployment", {{"error_id", 80}}), 1);
  EXPECT_EQ(failures_with("Deployment", "Persistence mode is disabled"), -1);
  EXPECT_EQ(failures_with("Hardware", "A memory mismatch was detected"), 1);
}

}  // namespace
}  // namespace fabricbench
