#include "controller/report/table.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "common/text.h"

namespace fabricbench {
namespace {

constexpr size_t kTextColumns = 80;

// Cells hold text from users and agents.
std::string on_one_line(const std::string& text) {
  std::string line = printable(text);
  std::ranges::replace(line, '\n', ' ');
  return line;
}

bool looks_numeric(const std::string& cell) {
  const bool starts_so = cell.empty() || cell.front() == '-' ||
                         std::isdigit(static_cast<unsigned char>(cell.front())) != 0;
  return starts_so && cell.find(':') == std::string::npos;
}

}  // namespace

std::string Table::render(size_t indent) const {
  std::vector<std::string> lines(rows_.size(), std::string(indent, ' '));
  for (size_t column = 0; !rows_.empty() && column < rows_.front().size(); ++column) {
    std::vector<std::string> cells;
    size_t width = 0;
    for (const auto& row : rows_) {
      width = std::max(width, cells.emplace_back(on_one_line(row.at(column))).size());
    }
    if (std::all_of(cells.begin() + 1, cells.end(),
                    [](const auto& cell) { return cell.empty(); })) {
      continue;
    }
    const bool numeric = std::all_of(cells.begin() + 1, cells.end(), looks_numeric);
    for (size_t i = 0; i < cells.size(); ++i) {
      lines[i] += numeric ? fmt::format("{:>{}}  ", cells[i], width)
                          : fmt::format("{:<{}}  ", cells[i], width);
    }
  }
  std::string text;
  for (const std::string& line : lines) {
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

std::string wrap(const std::string& lead, const std::string& text) {
  std::string result;
  std::string line = lead;
  for (const std::string& word : words(printable(text))) {
    if (line.size() > lead.size() && line.size() + 1 + word.size() > kTextColumns) {
      result += line + "\n";
      line = std::string(lead.size(), ' ');
    }
    line += (line.size() > lead.size() ? " " : "") + word;
  }
  return result + line + "\n";
}

}  // namespace fabricbench
