// Keeps users' text from being taken for anything else.
#pragma once

#include <string>
#include <vector>

namespace fabricbench {

// One line of RFC 4180. A cell that a spreadsheet would compute gets an apostrophe in front.
std::string csv_row(const std::vector<std::string>& cells);
// On one line, with no markup, link or HTML.
std::string markdown_text(const std::string& text);
// The first row is the heading.
std::string markdown_table(const std::vector<std::vector<std::string>>& rows);
// For an attribute or an element.
std::string xml_text(const std::string& text);

}  // namespace fabricbench
