// LoadGen's mlperf_log_summary.txt.
#include <algorithm>

#include "common/text.h"
#include "common/units.h"
#include "engine/import/logged_benchmarks.h"
#include "tools/import/suites.h"

namespace fabricbench {
namespace {

constexpr std::string_view kSummaryTitle = "MLPerf Results Summary";

// The "label : value" lines. A label is lower-cased and single-spaced, and its first value counts.
struct SummaryLines {
  // Those above "Additional Stats", which give the score, and all of them.
  std::map<std::string, std::string> head;
  std::map<std::string, std::string> all;
  std::string error_count;
};

SummaryLines read_summary_lines(std::string_view text) {
  SummaryLines lines;
  bool in_head = true;
  for (const std::string& line : split(text, "\n")) {
    in_head &= line != "Additional Stats";
    if (line.find("ERROR") != std::string::npos && line.find("encountered") != std::string::npos) {
      lines.error_count = words(line).front();
    }
    if (const size_t colon = line.find(':'); colon != std::string::npos) {
      const std::string label = to_lower(join(words(line.substr(0, colon)), " "));
      lines.all.try_emplace(label, trim(line.substr(colon + 1)));
      if (in_head) {
        lines.head.try_emplace(label, trim(line.substr(colon + 1)));
      }
    }
  }
  return lines;
}

void keep_first_figure(const std::map<std::string, std::string>& lines,
                       const std::vector<std::string>& labels, const std::string& metric,
                       SuitePoint& point) {
  for (const std::string& label : labels) {
    const double value = to_finite_number(lookup(lines, label).value_or("")).value_or(0);
    if (value > 0) {
      point.metrics.try_emplace(metric, metric.ends_with("_us") ? value / 1e3 : value);
    }
  }
}

// From 2.0 on the score is the early-stopping estimate of the percentile that the head names.
void keep_stream_latency(const SummaryLines& lines, SuitePoint& point) {
  for (const auto& [label, value] : lines.head) {
    if (label.ends_with("th percentile latency (ns)")) {
      keep_first_figure(
          lines.head, {"* early stopping " + words(label).front() + " percentile estimate", label},
          "latency_us", point);
    }
  }
}

// Empty if the head has no score.
SuitePoint read_summary_figures(const SummaryLines& lines) {
  SuitePoint point;
  keep_first_figure(lines.head,
                    {"completed tokens per second", "tokens per second",
                     "completed tokens per second (inferred)", "tokens per second (inferred)"},
                    "tokens_per_s", point);
  keep_first_figure(
      lines.head,
      {"completed samples per second", "scheduled samples per second", "samples per second"},
      "samples_per_s", point);
  keep_first_figure(lines.head, {"samples per query"}, "stream_count", point);
  keep_stream_latency(lines, point);
  if (!point.metrics.empty()) {
    keep_first_figure(lines.all, {"99.00 percentile latency (ns)"}, "p99_latency_us", point);
    keep_first_figure(lines.all, {"99.00 percentile first token latency (ns)"},
                      "p99_first_token_us", point);
    keep_first_figure(lines.all, {"99.00 percentile time to output token (ns)"},
                      "p99_output_token_us", point);
  }
  return point;
}

std::string summary_flaw(const SummaryLines& lines, bool has_score) {
  const auto verdict = lookup(lines.head, "result is");
  if (!verdict) {
    return "the summary ends before it says whether the result is valid";
  }
  if (*verdict == "VALID") {
    return has_score ? "" : "the summary has no score that can be read";
  }
  std::vector<std::string> unmet;
  for (const auto& [label, value] : lines.head) {
    if (label.ends_with(" satisfied") && to_lower(value) == "no") {
      unmet.push_back(label.substr(0, label.rfind(' ')));
    }
  }
  return "LoadGen says that the result is " + *verdict +
         (unmet.empty() ? "" : "; not satisfied: " + join(unmet, ", "));
}

// LoadGen's version is not the round's: 5.1 was run with 4.1, 5.0 and 5.1. So it is marked.
std::string loadgen_version(const std::string& detail_log) {
  size_t at = detail_log.find("\"loadgen_version\"");
  at = at != std::string::npos ? detail_log.find("\"value\"", at) : detail_log.find(": version :");
  at = detail_log.find_first_of(".0123456789\n", at);
  if (at == std::string::npos) {
    return "";
  }
  const std::vector<std::string> numbers =
      split(detail_log.substr(at, detail_log.find_first_not_of(".0123456789", at) - at), ".");
  return numbers.size() < 2
             ? ""
             : "loadgen-" + (numbers[0].empty() ? "0" : numbers[0]) + "." + numbers[1];
}

}  // namespace

std::optional<SuiteResult> read_mlperf_inference(const std::string& text,
                                                 const ResultPlace& place) {
  const size_t title = text.find(kSummaryTitle);
  const bool in_performance_folder = place.path.ends_with("/mlperf_log_summary.txt") &&
                                     place.path.find("/performance/run_") != std::string::npos;
  if (title == std::string::npos && !in_performance_folder) {
    return std::nullopt;
  }
  SuiteResult result{.benchmark = kMlperfInference};
  SummaryLines lines;
  if (title != std::string::npos) {
    const size_t next = text.find(kSummaryTitle, title + 1);
    lines = read_summary_lines(std::string_view(text).substr(title, next - title));
    result.line +=
        static_cast<int>(std::ranges::count(std::string_view(text).substr(0, title), '\n'));
    if (next != std::string::npos) {
      result.flaw = "the file holds several summaries; give each a file of its own";
    }
  }
  const SuitePoint& point = result.points.emplace_back(read_summary_figures(lines));
  if (result.flaw.empty()) {
    result.flaw = summary_flaw(lines, !point.metrics.empty());
  }
  if (!lines.error_count.empty()) {
    result.remark = "LoadGen logged errors (" + lines.error_count + "); see its detail log";
  }

  ResultsTree tree = read_results_tree(place.path, "inference");
  // MODEL/SCENARIO/performance; any other folder called "results" is not MLCommons'.
  if (tree.below.size() < 3 || tree.below[2] != "performance") {
    tree = {.version = tree.version};
  }
  // LoadGen runs it as Server, with tighter limits.
  const bool interactive = !tree.below.empty() && to_lower(tree.below[1]) == "interactive";
  result.system = tree.system.empty() ? lookup(lines.head, "sut name").value_or("") : tree.system;
  result.params = {
      {"version", tree.version.empty() ? loadgen_version(place.detail_log) : tree.version},
      {"division", tree.division},
      {"model", tree.below.empty() ? "" : tree.below[0]},
      {"scenario",
       interactive ? "Interactive" : join(words(lookup(lines.head, "scenario").value_or("")), "")}};
  return result;
}

}  // namespace fabricbench
