#include "tools/import/suites.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "common/text.h"
#include "domain/params.h"
#include "engine/import/logged_benchmarks.h"

namespace fabricbench {
namespace {

constexpr size_t kLongestSuiteText = 100;

// A system takes a node's place, so its name must be one that a host list can hold.
std::string as_node_name(const std::string& system) {
  std::string name = system.substr(0, kLongestSuiteText);
  std::ranges::replace_if(
      name,
      [](unsigned char c) { return std::isalnum(c) == 0 && c != '.' && c != '-' && c != '_'; },
      ' ');
  return join(words(name), "_");
}

pb::LoggedRun to_logged_run(SuiteResult result, const std::string& file_name) {
  pb::LoggedRun logged;
  logged.set_source(fmt::format("{}:{}", printable(file_name), result.line));
  logged.set_benchmark(result.benchmark);
  logged.set_status(result.flaw.empty() ? pb::TASK_STATUS_OK : pb::TASK_STATUS_FAILED);
  logged.set_reason(printable(result.flaw.substr(0, 4 * kLongestSuiteText)));
  logged.add_ranks()->set_host(as_node_name(result.system));
  if (result.points.empty()) {
    result.points.emplace_back();
  }
  for (SuitePoint& given : result.points) {
    pb::Point& point = *logged.add_points();
    given.params.insert(result.params.begin(), result.params.end());
    for (const auto& [key, value] : given.params) {
      if (!value.empty()) {
        (*point.mutable_params())[key] = text_value(printable(value.substr(0, kLongestSuiteText)));
      }
    }
    (*point.mutable_params())[kValidParam] = flag_value(result.flaw.empty());
    point.mutable_metrics()->insert(given.metrics.begin(), given.metrics.end());
    if (!result.remark.empty()) {
      point.add_remarks(printable(result.remark.substr(0, kLongestSuiteText)));
    }
  }
  return logged;
}

}  // namespace

ResultsTree read_results_tree(const std::string& path, const std::string& suite) {
  std::vector<std::string> folders = split(path, "/");
  folders.pop_back();
  ResultsTree tree;
  const std::string prefix = suite + "_results_v";
  size_t results = 0;
  for (size_t i = 0; i < folders.size(); ++i) {
    if (const size_t at = folders[i].find(prefix); at != std::string::npos) {
      const std::string rest = folders[i].substr(at + prefix.size());
      tree.version = rest.substr(0, rest.find_first_not_of("0123456789."));
    }
    if (folders[i] == "results") {
      results = i;
    }
  }
  // DIVISION/SUBMITTER/results/SYSTEM/MODEL for inference; training's has no division.
  if (results < 2 || results + 2 >= folders.size()) {
    return tree;
  }
  if (const std::string& division = folders[results - 2];
      division == "closed" || division == "open" || division == "network") {
    tree.division = division;
  }
  tree.system = folders[results + 1];
  tree.below.assign(folders.begin() + static_cast<std::ptrdiff_t>(results) + 2, folders.end());
  return tree;
}

std::vector<pb::LoggedRun> parse_suite_results(const std::string& file_name,
                                               const std::string& text, const ResultPlace& place) {
  std::vector<SuiteResult> results;
  if (auto inference = read_mlperf_inference(text, place)) {
    results.push_back(std::move(*inference));
  } else if (auto spec = read_spec_cpu(text)) {
    results.push_back(std::move(*spec));
  } else {
    results = read_mlperf_training(text, place);
  }
  std::vector<pb::LoggedRun> runs;
  runs.reserve(results.size());
  for (SuiteResult& result : results) {
    runs.push_back(to_logged_run(std::move(result), file_name));
  }
  return runs;
}

}  // namespace fabricbench
