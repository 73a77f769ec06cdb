// The CSV report of SPEC CPU.
#include <algorithm>

#include "common/text.h"
#include "common/units.h"
#include "engine/import/logged_benchmarks.h"
#include "tools/import/suites.h"

namespace fabricbench {
namespace {

using CsvRow = std::vector<std::string>;

// None of the cells that are read holds a line break or a quote of its own.
CsvRow split_csv_line(const std::string& line, char separator) {
  CsvRow cells(1);
  bool quoted = false;
  for (const char c : line) {
    if (c == '"') {
      quoted = !quoted;
    } else if (c == separator && !quoted) {
      cells.emplace_back();
    } else {
      cells.back() += c;
    }
  }
  std::ranges::transform(cells, cells.begin(), trim);
  return cells;
}

std::string cell_at(const CsvRow& row, size_t column) {
  return column < row.size() ? row[column] : "";
}

class SpecReader {
 public:
  explicit SpecReader(char separator) : separator_(separator) {}

  void add_line(const std::string& line) {
    const CsvRow row = split_csv_line(line, separator_);
    const std::string& first = row.front();
    if (first == "valid") {
      valid_ = valid_.value_or(true) && cell_at(row, 1) == "1";
      ++reports_;
    } else if (first.ends_with("Results Table")) {
      in_selected_ = first.starts_with("Selected");
    } else if (first == "Benchmark" && in_selected_) {
      heading_ = row;
    } else if (in_selected_ && first.starts_with("SPEC")) {
      add_score(row);
    } else if (in_selected_ && first.find('.') == 3 && to_count(first.substr(0, 3))) {
      add_benchmark(row, "Base");
      add_benchmark(row, "Peak");
    } else if (!first.empty()) {
      in_selected_ = false;
    }
    if ((first == "Hardware Model:" || first == "CPU Name") && result_.system.empty()) {
      result_.system = cell_at(row, 1);
    }
  }

  SuiteResult finish() && {
    if (reports_ > 1) {
      result_.flaw = "the file holds several reports; give each a file of its own";
    } else if (!failures_.empty()) {
      result_.flaw = "not all benchmarks succeeded: " + join_some(failures_, ", ", 4);
    } else if (valid_ != true) {
      result_.flaw = valid_ ? "SPEC's tools marked the run invalid, so its figures are estimates"
                            : "the report does not say whether it is valid";
    } else if (scores_.empty()) {
      result_.flaw = "the report ends before its overall score";
    }
    result_.points.insert(result_.points.begin(), scores_.begin(), scores_.end());
    return std::move(result_);
  }

 private:
  // A spreadsheet that separates by semicolons writes decimal commas.
  std::optional<double> positive(std::string cell) const {
    if (separator_ == ';') {
      std::ranges::replace(cell, ',', '.');
    }
    const auto value = to_finite_number(cell);
    return value > 0 ? value : std::nullopt;
  }

  // An invalid run has "Est." before the headings of its figures.
  std::string under(const CsvRow& row, const std::string& heading) const {
    const auto column = std::ranges::find_if(heading_, [&](const std::string& name) {
      return name == heading || name == "Est. " + heading;
    });
    return column == heading_.end() ? "" : cell_at(row, column - heading_.begin());
  }

  void add_benchmark(const CsvRow& row, const std::string& tuning) {
    const std::string status = under(row, tuning + " Status");
    if (status == "NR" || (status.empty() && tuning == "Peak")) {
      return;
    }
    SuitePoint point{.params = {{"model", row.front()}, {"scenario", to_lower(tuning)}}};
    for (const auto& [heading, metric] : {std::pair(" Rate", "ratio"),
                                          {" Ratio", "ratio"},
                                          {" Run Time", "run_time_s"},
                                          {" # Copies", "copy_count"},
                                          {" # Threads", "copy_count"}}) {
      if (const auto value = positive(under(row, tuning + heading))) {
        point.metrics[metric] = *value;
      }
    }
    if (status == "S" && point.metrics.contains("ratio")) {
      result_.points.push_back(std::move(point));
    } else {
      failures_.push_back(row.front() + " (" + (status == "S" ? "no ratio" : status) + ")");
    }
  }

  // SPECrate2017_int_base and SPECrate2017_int_peak; or SPECint_rate_base2006 and SPECint_rate2006.
  void add_score(const CsvRow& row) {
    std::string suite = row.front();
    const size_t year = suite.find("20");
    if (year == std::string::npos || suite.find("energy") != std::string::npos) {
      return;
    }
    result_.params["version"] = suite.substr(year, 4);
    const size_t base = suite.find("_base");
    if (const size_t mark = std::min(base, suite.find("_peak")); mark != std::string::npos) {
      suite.erase(mark, 5);
    }
    result_.params["suite"] = suite;
    if (const auto score = positive(cell_at(row, 1))) {
      scores_.push_back({.params = {{"model", "overall"},
                                    {"scenario", base != std::string::npos ? "base" : "peak"}},
                         .metrics = {{"ratio", *score}}});
    }
  }

  char separator_;
  SuiteResult result_{.benchmark = kSpecCpu};
  std::vector<SuitePoint> scores_;
  std::vector<std::string> failures_;
  CsvRow heading_;
  std::optional<bool> valid_;
  int reports_ = 0;
  bool in_selected_ = false;
};

}  // namespace

std::optional<SuiteResult> read_spec_cpu(const std::string& text) {
  const size_t table =
      std::min(text.find("Full Results Table"), text.find("Selected Results Table"));
  if (table == std::string::npos) {
    return std::nullopt;
  }
  // The first one after the title is that of the table's heading, or of the title's own row.
  const size_t separator = text.find_first_of(",;\t", table);
  SpecReader reader(separator == std::string::npos ? ',' : text[separator]);
  for (const std::string& line : split(text, "\n")) {
    reader.add_line(line);
  }
  return std::move(reader).finish();
}

}  // namespace fabricbench
