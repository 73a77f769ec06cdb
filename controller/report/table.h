// Plain text for terminals and pipes.
#pragma once

#include <string>
#include <vector>

namespace fabricbench {

class Table {
 public:
  // The first row is the heading.
  void add_row(std::vector<std::string> cells) { rows_.push_back(std::move(cells)); }
  // Columns of numbers are aligned right, and those that are empty below the heading are dropped.
  std::string render(size_t indent = 0) const;

 private:
  std::vector<std::vector<std::string>> rows_;
};

// `lead`, then `text` broken at spaces into lines of 80 columns that are indented to match.
std::string wrap(const std::string& lead, const std::string& text);

}  // namespace fabricbench
