// Reads the results of MLPerf Inference, MLPerf Training and SPEC CPU. docs/import.md gives the
// rules.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/names.h"
#include "proto/client_api.pb.h"

namespace fabricbench {

// Where a file lies, which says what an MLPerf file does not.
struct ResultPlace {
  // Absolute.
  std::string path;
  // The start of the mlperf_log_detail.txt beside a summary, or empty.
  std::string detail_log;
};

// The results in one file's text, none if it is some other kind of file. One that is invalid or
// unfinished has a point whose `valid` is false, and has failed.
std::vector<pb::LoggedRun> parse_suite_results(const std::string& file_name,
                                               const std::string& text, const ResultPlace& place);

// ---- For the readers ----

struct SuitePoint {
  // Added to the result's own.
  std::map<std::string, std::string> params;
  std::map<std::string, double> metrics;
};

struct SuiteResult {
  std::string benchmark;
  int line = 1;
  std::string system;
  // version, scenario, division, model, suite. Empty ones are left out.
  std::map<std::string, std::string> params;
  std::vector<SuitePoint> points;
  // Why it is not valid, or empty.
  std::string flaw;
  std::string remark;
};

// What the folder structure of MLCommons' results repositories says of a file. A part is empty if
// unknown.
struct ResultsTree {
  std::string version;
  std::string division;
  std::string system;
  // The folders beneath the system's.
  std::vector<std::string> below;
};

// `suite` is inference or training.
ResultsTree read_results_tree(const std::string& path, const std::string& suite);

std::optional<SuiteResult> read_mlperf_inference(const std::string& text, const ResultPlace& place);
std::vector<SuiteResult> read_mlperf_training(const std::string& text, const ResultPlace& place);
std::optional<SuiteResult> read_spec_cpu(const std::string& text);

}  // namespace fabricbench
