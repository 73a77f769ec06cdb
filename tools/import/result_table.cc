#include "tools/import/result_table.h"

#include <algorithm>

#include "common/units.h"

namespace fabricbench {
namespace {

bool is_cell(const std::string& token) {
  return token == "N/A" || token == "inf" || token.ends_with("nan") || to_finite_number(token);
}

std::optional<RawResult> read_half(std::span<const std::string> cells, const TableLayout& layout) {
  const auto time = to_finite_number(cells[0]);
  const auto algbw = to_finite_number(cells[1]);
  const auto busbw = to_finite_number(cells[2]);
  if (!time || !algbw || !busbw || *time < 0 || *algbw < 0 || *busbw < 0 || !is_cell(cells[3])) {
    return std::nullopt;
  }
  RawResult result{
      .time_us = *time * layout.time_unit_us, .algbw_gb_per_s = *algbw, .busbw_gb_per_s = *busbw};
  // A count is printed with %g, so a large one has an exponent too; but never a negative one.
  const auto check = to_finite_number(cells[3]);
  if (check && layout.counts_wrong.value_or(to_count(cells[3]).has_value())) {
    result.wrong = static_cast<std::uint64_t>(std::clamp(*check, 0.0, 1e18));
  } else {
    result.error = check;
  }
  return result;
}

}  // namespace

unsigned type_bytes(const std::string& type) {
  static const std::map<std::string, unsigned> sizes = {
      {"char", 1},     {"int8", 1},  {"uint8", 1},    {"f8e4m3", 1}, {"f8e5m2", 1}, {"fp8_e4m3", 1},
      {"fp8_e5m2", 1}, {"half", 2},  {"bfloat16", 2}, {"int", 4},    {"int32", 4},  {"uint32", 4},
      {"float", 4},    {"int64", 8}, {"uint64", 8},   {"double", 8}};
  return lookup(sizes, type).value_or(0);
}

bool read_heading(std::span<const std::string> words, TableLayout& layout) {
  const auto has = [&](const char* word) { return std::ranges::count(words, word) > 0; };
  if (!words.empty() && (words[0] == "out-of-place" || words[0] == "in-place")) {
    layout.starts_in_place = words[0] == "in-place";
    return true;
  }
  const auto first = std::ranges::find(words, "algbw");
  if (first == words.end() || !has("busbw") || !has("type")) {
    return false;
  }
  const auto second = std::find(first + 1, words.end(), "algbw");
  layout.has_root = has("root");
  layout.counts_wrong = has("#wrong");
  layout.halves = second == words.end() ? 1 : 2;
  layout.columns = second == words.end() ? 4 : std::max<size_t>(4, second - first);
  // The first version counted "bytes", in milliseconds.
  layout.time_unit_us = words[0] == "bytes" ? 1000 : 1;
  return true;
}

std::optional<size_t> find_row(const Tokens& tokens) {
  for (size_t i = 0; i + 2 < tokens.size() && tokens[i] != "#"; ++i) {
    // A size of twelve digits leaves no blank after a prefix.
    const std::string size = tokens[i].substr(tokens[i].find_last_of(":]") + 1);
    if (type_bytes(tokens[i + 2]) > 0 && to_count(size) && to_count(tokens[i + 1])) {
      return i;
    }
  }
  return std::nullopt;
}

bool is_row_remainder(std::span<const std::string> tokens) {
  return tokens.size() >= 4 && std::ranges::all_of(tokens.first(4), is_cell);
}

RawRow read_row(std::span<const std::string> tokens, const TableLayout& layout) {
  RawRow row{.size_bytes = to_count(tokens[0].substr(tokens[0].find_last_of(":]") + 1)).value_or(0),
             .count = to_count(tokens[1]).value_or(0),
             .type = tokens[2]};
  auto cells = tokens.subspan(3);
  // Some layouts head a column "redop" and leave it blank.
  if (!cells.empty() && !is_cell(cells[0])) {
    row.operation = cells[0];
    cells = cells.subspan(1);
  }
  if (!cells.empty() && layout.has_root.value_or(cells.size() % 4 == 1)) {
    row.root = to_integer(cells[0]);
    cells = cells.subspan(1);
  }
  for (size_t half = 0; half < layout.halves && cells.size() >= 4; ++half) {
    if (auto result = read_half(cells, layout)) {
      result->in_place = half > 0 || layout.starts_in_place;
      row.results.push_back(*result);
    }
    cells = cells.subspan(std::min(cells.size(), layout.columns));
  }
  return row;
}

}  // namespace fabricbench
