#include <absl/strings/str_replace.h>

#include "domain/params.h"
#include "engine/import/imported_run.h"
#include "tests/support/nccl_logs.h"
#include "tests/support/runs.h"
#include "tests/support/suite_results.h"
#include "tools/import/logs.h"

namespace fabricbench {
namespace {

pb::Run import_result(const std::string& text, const ResultPlace& place = {}) {
  std::vector<pb::ImportPart> parts;
  for (const pb::LoggedRun& run : parse_log("result", text, "", place)) {
    *parts.emplace_back().mutable_run() = run;
  }
  return build_imported_run(parts, {}, built_in_catalog(), /*submitted_unix_ms=*/0);
}

const pb::Point& only_point(const pb::Run& run) { return run.tasks(0).points(0); }

void expect_not_valid(const std::string& text, const std::string& reason,
                      const ResultPlace& place = {}) {
  const pb::Run run = import_result(text, place);
  EXPECT_EQ(run.verdict(), pb::VERDICT_INCONCLUSIVE) << reason;
  EXPECT_THAT(run.tasks(0).reason(), HasSubstr(reason));
  EXPECT_FALSE(only_point(run).params().at("valid").flag()) << reason;
}

TEST(SuiteImport, InferenceTakesWhatItsFileLacksFromTheResultsTree) {
  const pb::Run run = import_result(
      inference_summary("Server",
                        "Completed samples per second    : 50.25\n"
                        "Completed tokens per second: 15000.5"),
      {.path = "/x/inference_results_v5.1-main/closed/Acme/results/box8/llama2-70b-99/Interactive/"
               "performance/run_1/mlperf_log_summary.txt"});
  EXPECT_EQ(run.verdict(), pb::VERDICT_PASS);
  EXPECT_EQ(format_params(only_point(run).params()),
            "division=closed model=llama2-70b-99 scenario=Interactive valid=true version=5.1");
  EXPECT_EQ(sorted(only_point(run).metrics()),
            (std::map<std::string, double>{
                {"p99_latency_us", 3000}, {"samples_per_s", 50.25}, {"tokens_per_s", 15000.5}}));
  EXPECT_EQ(run.tasks(0).nodes(0), "box8");
  EXPECT_FALSE(
      find_metric(run.manifest().catalog().benchmarks(0), "latency_us")->higher_is_better());
}

TEST(SuiteImport, AStreamIsScoredByItsOwnPercentileAndLoadGensVersionIsMarked) {
  const pb::Run run = import_result(
      inference_summary("Single Stream", "90.0th percentile latency (ns) : 2000000"),
      {.path = "/home/me/results/monday/a/b/c/mlperf_log_summary.txt",
       .detail_log = R"(:::MLLOG {"key": "loadgen_version", "value": "5.0.25 @ abc"})"});
  EXPECT_EQ(format_params(only_point(run).params()),
            "scenario=SingleStream valid=true version=loadgen-5.0");
  EXPECT_EQ(only_point(run).metrics().at("latency_us"), 2100);
  EXPECT_EQ(only_point(run).metrics().count("samples_per_s"), 0);
}

TEST(SuiteImport, TrainingIsTimedFromStartToStopAndEachRunIsATask) {
  const std::string log = pair_log("n1", "n2", 44) + training_log("success") +
                          training_event("run_stop", "", 95000, "success") +
                          training_log("aborted", 200000);
  const pb::Run run =
      import_result(log, {.path = "/x/training_results_v4.0/Acme/results/box/bert/result_0.txt"});
  ASSERT_EQ(run.tasks_size(), 2);
  EXPECT_EQ(format_params(only_point(run).params()),
            "division=closed model=bert valid=true version=4.0");
  EXPECT_EQ(only_point(run).metrics().at("time_to_train_s"), 90);
  EXPECT_EQ(run.tasks(1).status(), pb::TASK_STATUS_FAILED);
  EXPECT_THAT(run.tasks(1).points(0).metrics(), IsEmpty());
  EXPECT_EQ(parse_log("a", log, "sendrecv").at(0).benchmark(), "sendrecv");
}

TEST(SuiteImport, SpecKeepsTheScoreAndTheSelectedIterations) {
  const std::string report = spec_report(true);
  for (const std::string& text :
       {report, absl::StrReplaceAll(report, {{",", ";"}, {".5", ",5"}, {"\n", ";;\r\n"}})}) {
    const pb::Run run = import_result(text);
    EXPECT_EQ(run.verdict(), pb::VERDICT_PASS);
    EXPECT_EQ(format_params(only_point(run).params()),
              "model=overall scenario=base suite=SPECrate2017_int valid=true version=2017");
    std::vector<double> ratios;
    for (const pb::Point& point : run.tasks(0).points()) {
      ratios.push_back(point.metrics().at("ratio"));
    }
    EXPECT_THAT(ratios, ElementsAre(40.5, 32.5, 34.5, 50.5));
    EXPECT_EQ(run.tasks(0).nodes(0), "Box_2_sockets");
  }
}

TEST(SuiteImport, NothingInvalidOrUnfinishedPasses) {
  const std::string summary = inference_summary("Offline", "Samples per second: 9");
  expect_not_valid(inference_summary("Offline", "Samples per second: 9", false), "min duration");
  expect_not_valid(summary.substr(0, summary.find("Result is")), "ends before");
  expect_not_valid(inference_summary("Offline", "Samples per second: nan"), "no score");
  expect_not_valid(summary + summary, "several summaries");
  expect_not_valid("No errors", "ends before", {"/a/performance/run_1/mlperf_log_summary.txt"});
  expect_not_valid(training_log(""), "no run_stop");
  expect_not_valid(training_log("aborted"), "'aborted'");
  expect_not_valid(training_log("") + training_event("run_stop", "", 1, "success"), "not later");
  expect_not_valid(training_log("") + training_log("success", 200000), "no run_stop");
  expect_not_valid(spec_report(false), "marked the run invalid");
  expect_not_valid(spec_report(true, "RE"), "502.gcc_r (RE)");
  expect_not_valid(spec_report(true).substr(0, spec_report(true).find("SPECrate")), "ends before");
}

TEST(SuiteImport, AClientCannotCallAnInvalidResultOk) {
  std::vector<pb::ImportPart> parts(1);
  *parts[0].mutable_run() = parse_log("a", spec_report(false), "").at(0);
  parts[0].mutable_run()->set_status(pb::TASK_STATUS_OK);
  EXPECT_THAT(
      refusal([&] { build_imported_run(parts, {}, built_in_catalog(), /*submitted_unix_ms=*/0); }),
      HasSubstr("no valid result"));
}

}  // namespace
}  // namespace fabricbench
