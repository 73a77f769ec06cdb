#include "report/export/escaping.h"

#include <absl/strings/str_replace.h>

#include "common/text.h"
#include "common/units.h"

namespace fabricbench {
namespace {

std::string csv_cell(const std::string& given) {
  std::string cell = printable(given);
  const size_t first = cell.find_first_not_of(" \n");
  if (first != std::string::npos &&
      std::string_view("=+-@").find(cell[first]) != std::string_view::npos &&
      !to_finite_number(cell)) {
    cell.insert(0, "'");
  }
  // Some spreadsheets split at semicolons.
  return cell.find_first_of(",;\"\n") == std::string::npos
             ? cell
             : '"' + absl::StrReplaceAll(cell, {{"\"", "\"\""}}) + '"';
}

}  // namespace

std::string csv_row(const std::vector<std::string>& cells) {
  std::string row;
  for (const std::string& cell : cells) {
    row += csv_cell(cell) + ",";
  }
  row.back() = '\n';
  return row;
}

std::string markdown_text(const std::string& text) {
  const std::string line = join(words(printable(text)), " ");
  const auto is_alphanumeric = [&](size_t i) {
    return i < line.size() && std::isalnum(static_cast<unsigned char>(line[i])) != 0;
  };
  const bool is_number = to_finite_number(line).has_value();
  std::string escaped;
  for (size_t i = 0; i < line.size(); ++i) {
    const char c = line[i];
    // Within a word, an underscore is no emphasis.
    const bool is_markup = std::string_view("\\`*[]<>|&~#!$@").find(c) != std::string_view::npos ||
                           (c == '_' && !(is_alphanumeric(i - 1) && is_alphanumeric(i + 1)));
    const bool starts_list =
        !is_number && ((i == 0 && (c == '-' || c == '+')) ||
                       ((c == '.' || c == ')') && line.find_first_not_of("0123456789") == i));
    const bool starts_link = line.compare(i, 3, "://") == 0 ||
                             (c == '.' && i >= 3 && line.compare(i - 3, 3, "www") == 0);
    if (is_markup || starts_list || starts_link) {
      escaped += '\\';
    }
    escaped += c;
  }
  return escaped;
}

std::string markdown_table(const std::vector<std::vector<std::string>>& rows) {
  std::string text;
  for (const auto& row : rows) {
    for (const std::string& cell : row) {
      text += "| " + markdown_text(cell) + " ";
    }
    text += "|\n";
    if (&row == &rows.front()) {
      text += "|" + join(std::vector<std::string>(row.size(), "---"), "|") + "|\n";
    }
  }
  return text;
}

std::string xml_text(const std::string& text) {
  // The last two are characters that XML does not have.
  return absl::StrReplaceAll(printable(text), {{"&", "&amp;"},
                                               {"<", "&lt;"},
                                               {">", "&gt;"},
                                               {"\"", "&quot;"},
                                               {"\n", "&#10;"},
                                               {"\uFFFE", "?"},
                                               {"\uFFFF", "?"}});
}

}  // namespace fabricbench
