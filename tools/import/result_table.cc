#include "tools/import/result_table.h"

#include <algorithm>

#include "common/units.h"
#include "domain/collectives.h"

namespace fabricbench {
namespace {

bool is_cell(const std::string& token) {
  return token == "N/A" || token == "inf" || token.ends_with("nan") || to_finite_number(token);
}

std::optional<RawResult> read_half(std::span<const std::string> cells, const TableFormat& format) {
  const auto time = to_finite_number(cells[0]);
  const auto algbw = to_finite_number(cells[1]);
  const auto busbw = to_finite_number(cells[2]);
  if (!time || !algbw || !busbw || *time < 0 || *algbw < 0 || *busbw < 0 || !is_cell(cells[3])) {
    return std::nullopt;
  }
  RawResult result{
      .time_us = *time * format.time_unit_us, .algbw_gb_per_s = *algbw, .busbw_gb_per_s = *busbw};
  // A count is printed with %g, so a large one has an exponent too; but never a negative one.
  const auto check = to_finite_number(cells[3]);
  if (check && format.counts_wrong.value_or(to_count(cells[3]).has_value())) {
    result.wrong = static_cast<std::uint64_t>(std::clamp(*check, 0.0, 1e18));
  } else {
    result.error = check;
  }
  return result;
}

}  // namespace

bool read_heading(std::span<const std::string> words, TableFormat& format) {
  const auto has = [&](const char* word) { return std::ranges::count(words, word) > 0; };
  if (!words.empty() && (words[0] == "out-of-place" || words[0] == "in-place")) {
    format.starts_in_place = words[0] == "in-place";
    return true;
  }
  const auto first = std::ranges::find(words, "algbw");
  if (first == words.end() || !has("busbw") || !has("type")) {
    return false;
  }
  const auto second = std::find(first + 1, words.end(), "algbw");
  format.has_root = has("root");
  format.counts_wrong = has("#wrong");
  format.halves = second == words.end() ? 1 : 2;
  format.columns = second == words.end() ? 4 : std::max<size_t>(4, second - first);
  // The first version counted "bytes", in milliseconds.
  format.time_unit_us = words[0] == "bytes" ? 1000 : 1;
  return true;
}

std::optional<size_t> find_row(const Tokens& tokens) {
  for (size_t i = 0; i + 2 < tokens.size(); ++i) {
    if (tokens[i] == "#") {
      break;
    }
    // A size of twelve digits leaves no blank after a prefix.
    const std::string size = tokens[i].substr(tokens[i].find_last_of(":]") + 1);
    if (nccl_tests_type_bytes(tokens[i + 2]) && to_count(size) && to_count(tokens[i + 1])) {
      return i;
    }
  }
  return std::nullopt;
}

bool is_row_remainder(std::span<const std::string> tokens) {
  return tokens.size() >= 4 && std::ranges::all_of(tokens.first(4), is_cell);
}

RawRow read_row(std::span<const std::string> tokens, const TableFormat& format) {
  RawRow row{.size_bytes = to_count(tokens[0].substr(tokens[0].find_last_of(":]") + 1)).value_or(0),
             .count = to_count(tokens[1]).value_or(0),
             .type = tokens[2]};
  auto cells = tokens.subspan(3);
  // Some formats head a column "redop" and leave it blank.
  if (!cells.empty() && !is_cell(cells[0])) {
    row.operation = cells[0];
    cells = cells.subspan(1);
  }
  if (!cells.empty() && format.has_root.value_or(cells.size() % 4 == 1)) {
    row.root = to_integer(cells[0]);
    cells = cells.subspan(1);
  }
  for (size_t half = 0; half < format.halves; ++half) {
    if (cells.size() < 4) {
      break;
    }
    if (auto result = read_half(cells, format)) {
      result->in_place = half > 0 || format.starts_in_place;
      row.results.push_back(*result);
    }
    cells = cells.subspan(std::min(cells.size(), format.columns));
  }
  return row;
}

}  // namespace fabricbench
