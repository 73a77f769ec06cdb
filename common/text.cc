#include "common/text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <utf8.h>

#include <algorithm>
#include <numeric>
#include <random>

namespace fabricbench {
namespace {

// Debian's Abseil has a string_view type of its own.
absl::string_view to_absl(std::string_view text) { return {text.data(), text.size()}; }

// C0, DEL and C1.
bool is_control(char32_t code) { return code < 0x20 || (code >= 0x7f && code < 0xa0); }

// The letters to add, drop, replace or swap with their neighbour.
size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::vector<size_t>> edits(from.size() + 1, std::vector<size_t>(to.size() + 1));
  std::iota(edits[0].begin(), edits[0].end(), 0);
  for (size_t i = 1; i <= from.size(); ++i) {
    edits[i][0] = i;
    for (size_t j = 1; j <= to.size(); ++j) {
      const size_t replaced = edits[i - 1][j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1);
      edits[i][j] = std::min({replaced, edits[i - 1][j] + 1, edits[i][j - 1] + 1});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
        edits[i][j] = std::min(edits[i][j], edits[i - 2][j - 2] + 1);
      }
    }
  }
  return edits.back().back();
}

// Lower is likelier. Nothing if `typed` is neither a slip for `name` nor shares a stem with it.
std::optional<size_t> hint_cost(std::string_view typed, std::string_view name) {
  const size_t edits = edit_distance(typed, name);
  // "iters" is nearer to "iterations" than its edit distance says.
  const bool same_start = typed.size() >= 4 && name.starts_with(typed.substr(0, 4));
  const bool is_part = typed.size() >= 3 && name.find(typed) != std::string_view::npos;
  if (same_start || is_part) {
    return edits;
  }
  const bool is_slip = edits * 3 <= std::max(typed.size(), name.size());
  // "MB/s" for "MB", and "size_bytes" for "size".
  const bool has_suffix =
      typed.starts_with(name) && (name.size() >= 4 || 2 * name.size() >= typed.size());
  if (is_slip || has_suffix) {
    return 3 * edits;
  }
  return std::nullopt;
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
  const std::string valid = utf8::replace_invalid(text, U'?');
  for (auto next = valid.begin(); next != valid.end();) {
    const char32_t code = utf8::unchecked::next(next);
    if (code == '\t' || code == '\r') {
      result += ' ';
    } else if (code != '\n' && is_control(code)) {
      result += '?';
    } else {
      utf8::append(code, result);
    }
  }
  return result;
}

std::optional<std::string> close_match(std::string_view given,
                                       const std::vector<std::string>& candidates) {
  const std::string typed = to_lower(given.substr(0, 64));
  std::optional<std::string> best;
  size_t best_cost = 0;
  for (const std::string& candidate : candidates) {
    const auto cost = hint_cost(typed, to_lower(candidate));
    if (cost && (!best || *cost < best_cost)) {
      best = candidate;
      best_cost = *cost;
    }
  }
  return best;
}

std::string did_you_mean(std::string_view given, const std::vector<std::string>& candidates) {
  const auto match = close_match(given, candidates);
  return match ? fmt::format("; did you mean '{}'?", *match) : "";
}

std::string unknown_name(std::string_view what, std::string_view given,
                         const std::vector<std::string>& candidates) {
  std::string message = fmt::format("unknown {} '{}'", what, printable(given.substr(0, 80)));
  if (!candidates.empty()) {
    message += fmt::format("{} (valid: {})", did_you_mean(given, candidates),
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
