#include "common/units.h"

#include <absl/time/time.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <span>
#include <vector>

#include "common/error.h"
#include "common/text.h"

namespace fabricbench {
namespace {

struct Unit {
  std::string_view name;
  double factor;
};

constexpr double kTiB = 1024.0 * kGiB;
constexpr auto kSizeUnits = std::to_array<Unit>({{"K", kKiB},
                                                 {"M", kMiB},
                                                 {"G", kGiB},
                                                 {"T", kTiB},
                                                 {"KiB", kKiB},
                                                 {"MiB", kMiB},
                                                 {"GiB", kGiB},
                                                 {"TiB", kTiB},
                                                 {"KB", kKiB},
                                                 {"MB", kMiB},
                                                 {"GB", kGiB},
                                                 {"TB", kTiB},
                                                 {"Ki", kKiB},
                                                 {"Mi", kMiB},
                                                 {"Gi", kGiB},
                                                 {"Ti", kTiB},
                                                 {"B", 1}});
constexpr auto kTimeUnits = std::to_array<Unit>({{"s", 1},
                                                 {"ms", 1e-3},
                                                 {"us", 1e-6},
                                                 {"m", 60},
                                                 {"h", 3600},
                                                 {"d", 86400},
                                                 {"sec", 1},
                                                 {"min", 60}});

template <typename Number>
std::optional<Number> read_whole(std::string_view text) {
  const std::string digits = trim(text);
  Number value{};
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, value);
  return error == std::errc() && stop == end ? std::optional(value) : std::nullopt;
}

// Removes one number and its unit from the front of `rest`, and returns it in base units.
double take_quantity(std::string& rest, std::span<const Unit> units, std::string_view what,
                     std::string_view example) {
  constexpr std::string_view kDigits = "0123456789.";
  const size_t unit_start = std::min(rest.find_first_not_of(kDigits), rest.size());
  const size_t unit_end = std::min(rest.find_first_of(kDigits, unit_start), rest.size());
  const auto number = to_finite_number(rest.substr(0, unit_start));
  const std::string unit = trim(rest.substr(unit_start, unit_end - unit_start));
  if (!number || (unit.empty() && unit_end < rest.size()) || unit == ",") {
    fail(ErrorKind::bad_input, "'{}' is not a {} such as {}", printable(rest), what, example);
  }
  rest.erase(0, unit_end);
  if (unit.empty()) {
    return *number;
  }
  std::vector<std::string> names;
  for (const Unit& candidate : units) {
    if (to_lower(candidate.name) == to_lower(unit)) {
      return *number * candidate.factor;
    }
    names.emplace_back(candidate.name);
  }
  throw Error(ErrorKind::bad_input, unknown_name(fmt::format("{} unit", what), unit, names));
}

}  // namespace

std::optional<std::int64_t> to_integer(std::string_view text) {
  return read_whole<std::int64_t>(text);
}

std::optional<std::uint64_t> to_count(std::string_view text) {
  return read_whole<std::uint64_t>(text);
}

std::optional<double> to_finite_number(std::string_view text) {
  const auto value = read_whole<double>(text);
  return value && std::isfinite(*value) ? value : std::nullopt;
}

std::uint64_t parse_size_bytes(std::string_view text) {
  std::string rest = trim(text);
  const double bytes = take_quantity(rest, kSizeUnits, "size", "4M");
  if (!rest.empty() || bytes > 1024 * kTiB) {
    fail(ErrorKind::bad_input, "'{}' is not a size such as 4M", printable(text));
  }
  if (bytes < static_cast<double>(kKiB) && bytes != std::floor(bytes)) {
    fail(ErrorKind::bad_input, "'{}' is not a whole number of bytes", printable(text));
  }
  return static_cast<std::uint64_t>(bytes);
}

double parse_duration_s(std::string_view text) {
  std::string rest = trim(text);
  double seconds = take_quantity(rest, kTimeUnits, "duration", "30s");
  if (!rest.empty() && to_finite_number(rest.substr(rest.size() - 1))) {
    fail(ErrorKind::bad_input, "the last number in '{}' needs a unit", printable(text));
  }
  while (!rest.empty()) {
    seconds += take_quantity(rest, kTimeUnits, "duration", "30s");
  }
  return seconds;
}

std::int64_t parse_integer(std::string_view text) {
  if (const auto integer = to_integer(text)) {
    return *integer;
  }
  fail(ErrorKind::bad_input, "'{}' is not a whole number", printable(text));
}

double parse_percent(std::string_view text) {
  const std::string_view digits = text.ends_with('%') ? text.substr(0, text.size() - 1) : text;
  if (const auto number = to_finite_number(digits)) {
    return *number;
  }
  fail(ErrorKind::bad_input, "'{}' is not a percentage such as 90%", printable(text));
}

bool parse_flag(std::string_view text) {
  const std::string word = to_lower(text);
  for (const auto& [yes, no] :
       {std::pair("true", "false"), {"yes", "no"}, {"on", "off"}, {"1", "0"}}) {
    if (word == yes || word == no) {
      return word == yes;
    }
  }
  fail(ErrorKind::bad_input, "'{}' is neither true nor false", printable(text));
}

std::string format_size(std::uint64_t bytes) {
  std::string suffix;
  for (const char* larger : {"K", "M", "G", "T"}) {
    if (bytes == 0 || bytes % kKiB != 0) {
      break;
    }
    bytes /= kKiB;
    suffix = larger;
  }
  return std::to_string(bytes) + suffix;
}

std::string format_bytes(double bytes) {
  std::string unit;
  for (const char* larger : {"KiB", "MiB", "GiB", "TiB"}) {
    if (bytes < 1024) {
      break;
    }
    bytes /= 1024;
    unit = larger;
  }
  return unit.empty() ? fmt::format("{:.0f} B", bytes) : fmt::format("{:.1f} {}", bytes, unit);
}

std::string format_duration(double seconds) {
  if (seconds >= 60) {
    return absl::FormatDuration(absl::Seconds(std::llround(seconds)));
  }
  if (seconds > 0 && seconds < 1) {
    return fmt::format("{:.3g}ms", seconds * 1e3 < 999 ? seconds * 1e3 : 999);
  }
  return fmt::format("{:.3g}s", seconds);
}

std::string format_number(double value) {
  if (value == std::floor(value) || !std::isfinite(value)) {
    return fmt::format("{:.0f}", value);
  }
  const int leading_digits = static_cast<int>(std::floor(std::log10(std::abs(value)))) + 1;
  return fmt::format("{:.{}f}", value, std::clamp(4 - leading_digits, 0, 9));
}

std::string format_local_time(std::int64_t unix_ms) {
  return absl::FormatTime("%Y-%m-%d %H:%M:%S", absl::FromUnixMillis(unix_ms),
                          absl::LocalTimeZone());
}

}  // namespace fabricbench
