#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace fabricbench {

// Without leading and trailing white space.
std::string trim(std::string_view text);
std::string to_lower(std::string_view text);
// The trimmed pieces between separators, empty ones included.
std::vector<std::string> split(std::string_view text, std::string_view separator);
// The runs of characters between white space.
std::vector<std::string> words(std::string_view text);
std::string join(const std::vector<std::string>& pieces, std::string_view separator);
// As join, but past `most` pieces it ends "and 12 more".
std::string join_some(std::vector<std::string> pieces, std::string_view separator, size_t most);
// "1 node", "2 nodes".
std::string count_of(size_t count, std::string_view noun);

// Valid UTF-8 with no control characters but newlines: safe in a proto string and on a terminal.
std::string printable(std::string_view text);

// The candidate that `given` most likely misspells or shortens, ignoring case. Nothing if none is
// close.
std::optional<std::string> close_match(std::string_view given,
                                       const std::vector<std::string>& candidates);
// "; did you mean 'nodes'?", to end a message with. Empty if no candidate is close.
std::string did_you_mean(std::string_view given, const std::vector<std::string>& candidates);
// "unknown key 'nods'; did you mean 'nodes'? (valid: ...)".
std::string unknown_name(std::string_view what, std::string_view given,
                         const std::vector<std::string>& candidates);

// `digits` random hexadecimal digits, for identifiers.
std::string random_hex(size_t digits);

}  // namespace fabricbench
