#include "common/text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <random>

namespace fabricbench {
namespace {

// Debian's Abseil has a string_view type of its own.
absl::string_view to_absl(std::string_view text) { return {text.data(), text.size()}; }

// The length of the printable, well-formed UTF-8 character that starts `text`, or 0.
size_t printable_prefix(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) {
    return lead == '\n' || (lead >= 0x20 && lead != 0x7f) ? 1 : 0;
  }
  const size_t length = 2 + static_cast<size_t>(lead >= 0xe0) + static_cast<size_t>(lead >= 0xf0);
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) {
    return 0;
  }
  unsigned code = lead & (0x7fU >> length);
  for (size_t i = 1; i < length; ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    if ((byte & 0xc0U) != 0x80) {
      return 0;
    }
    code = (code << 6U) | (byte & 0x3fU);
  }
  const bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  const bool control = code < 0xa0;
  return overlong || surrogate || control || code > 0x10ffff ? 0 : length;
}

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (letter == to[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string trim(std::string_view text) {
  return std::string(absl::StripAsciiWhitespace(to_absl(text)));
}

std::string to_lower(std::string_view text) { return absl::AsciiStrToLower(to_absl(text)); }

std::vector<std::string> split(std::string_view text, std::string_view separator) {
  std::vector<std::string> pieces = absl::StrSplit(to_absl(text), to_absl(separator));
  for (auto& piece : pieces) {
    piece = trim(piece);
  }
  return pieces;
}

std::vector<std::string> words(std::string_view text) {
  return absl::StrSplit(to_absl(text), absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty());
}

std::string join(const std::vector<std::string>& pieces, std::string_view separator) {
  return absl::StrJoin(pieces, to_absl(separator));
}

std::string join_some(std::vector<std::string> pieces, std::string_view separator, size_t most) {
  if (pieces.size() > most) {
    const size_t hidden = pieces.size() - most;
    pieces.resize(most);
    pieces.push_back(fmt::format("and {} more", hidden));
  }
  return join(pieces, separator);
}

std::string count_of(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = printable_prefix(text);
    if (length > 0) {
      result += text.substr(0, length);
    } else {
      result += text[0] == '\t' || text[0] == '\r' ? ' ' : '?';
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string nearest(std::string_view given, const std::vector<std::string>& candidates) {
  const std::string wanted = to_lower(given.substr(0, 64));
  return std::ranges::min(candidates, {}, [&](const std::string& candidate) {
    const std::string name = to_lower(candidate);
    // "iters" is nearer to "iterations" than its edit distance says.
    const bool same_start = wanted.size() >= 4 && name.starts_with(wanted.substr(0, 4));
    const bool is_part = wanted.size() >= 3 && name.find(wanted) != std::string::npos;
    return edit_distance(wanted, name) * (same_start || is_part ? 1 : 3);
  });
}

std::string unknown_name(std::string_view what, std::string_view given,
                         const std::vector<std::string>& candidates) {
  std::string message = fmt::format("unknown {} '{}'", what, printable(given.substr(0, 80)));
  if (!candidates.empty()) {
    message += fmt::format("; did you mean '{}'? (valid: {})", nearest(given, candidates),
                           join_some(candidates, ", ", 24));
  }
  return message;
}

std::string random_hex(size_t digits) {
  std::random_device source;
  std::string text;
  while (text.size() < digits) {
    text += fmt::format("{:08x}", source());
  }
  text.resize(digits);
  return text;
}

}  // namespace fabricbench
