// Plain text for terminals and pipes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace fabricbench {

inline constexpr size_t kTextColumns = 80;

class Table {
 public:
  // The first row is the heading.
  void add_row(std::vector<std::string> cells) { rows_.push_back(std::move(cells)); }
  // Columns of numbers are aligned right, and those that are empty below the heading are dropped.
  std::string render(size_t indent = 0) const { return render_within(SIZE_MAX, indent, 0); }
  // In 80 columns: those that do not fit go in a table below, after the first `keys` again.
  std::string render_narrow(size_t indent, size_t keys) const {
    return render_within(kTextColumns, indent, keys);
  }

 private:
  std::string render_within(size_t most_width, size_t indent, size_t keys) const;

  std::vector<std::vector<std::string>> rows_;
};

// `lead`, then `text` broken at spaces into lines of 80 columns that are indented to match.
std::string wrap(const std::string& lead, const std::string& text);

// A blank line, the title and each line after a dash; nothing if there are no lines.
std::string render_list(const std::string& title, const std::vector<std::string>& lines);

}  // namespace fabricbench
