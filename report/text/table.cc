#include "report/text/table.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include "common/text.h"

namespace fabricbench {
namespace {

// Cells hold text from users and agents.
std::string on_one_line(const std::string& text) {
  std::string line = printable(text);
  std::ranges::replace(line, '\n', ' ');
  return line;
}

// Its words, with any that is longer than a line, such as a host list, broken after a comma.
std::vector<std::string> pieces_of(const std::string& text, size_t width) {
  std::vector<std::string> pieces;
  for (std::string word : words(printable(text))) {
    while (word.size() > width && word.rfind(',', width - 1) != std::string::npos) {
      pieces.push_back(word.substr(0, word.rfind(',', width - 1) + 1));
      word.erase(0, pieces.back().size());
    }
    pieces.push_back(std::move(word));
  }
  return pieces;
}

bool looks_numeric(const std::string& cell) {
  const bool starts_so = cell.empty() || cell.front() == '-' ||
                         std::isdigit(static_cast<unsigned char>(cell.front())) != 0;
  return starts_so && cell.find(':') == std::string::npos;
}

}  // namespace

std::string Table::render_within(size_t most_width, size_t indent, size_t keys) const {
  if (rows_.empty()) {
    return "";
  }
  std::vector<std::string> lines(rows_.size(), std::string(indent, ' '));
  std::vector<std::string> key_lines = lines;
  std::string text;
  const auto flush = [&] {
    for (const std::string& line : std::exchange(lines, key_lines)) {
      text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
    }
  };
  for (size_t column = 0; column < rows_.front().size(); ++column) {
    std::vector<std::string> cells;
    size_t width = 0;
    for (const auto& row : rows_) {
      width = std::max(width, cells.emplace_back(on_one_line(row.at(column))).size());
    }
    if (std::all_of(cells.begin() + 1, cells.end(),
                    [](const auto& cell) { return cell.empty(); })) {
      continue;
    }
    if (lines[0].size() + width > most_width && lines[0].size() > key_lines[0].size()) {
      flush();
      text += "\n";
    }
    const bool numeric = std::all_of(cells.begin() + 1, cells.end(), looks_numeric);
    for (size_t i = 0; i < cells.size(); ++i) {
      lines[i] += numeric ? fmt::format("{:>{}}  ", cells[i], width)
                          : fmt::format("{:<{}}  ", cells[i], width);
    }
    if (column < keys) {
      key_lines = lines;
    }
  }
  flush();
  return text;
}

std::string render_list(const std::string& title, const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) {
    text += wrap("  - ", line);
  }
  return text.empty() ? "" : fmt::format("\n{}\n{}", title, text);
}

std::string wrap(const std::string& lead, const std::string& text) {
  std::string result;
  std::string line = lead;
  for (const std::string& word :
       pieces_of(text, kTextColumns - std::min(lead.size(), kTextColumns / 2))) {
    if (line.size() > lead.size() && line.size() + 1 + word.size() > kTextColumns) {
      result += line + "\n";
      line = std::string(lead.size(), ' ');
    }
    if (line.size() > lead.size()) {
      line += ' ';
    }
    line += word;
  }
  return result + line + "\n";
}

}  // namespace fabricbench
