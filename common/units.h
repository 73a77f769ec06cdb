#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace fabricbench {

inline constexpr std::uint64_t kKiB = 1024;
inline constexpr std::uint64_t kMiB = 1024 * kKiB;
inline constexpr std::uint64_t kGiB = 1024 * kMiB;

// The whole text, blanks aside, as one number.
std::optional<std::int64_t> to_integer(std::string_view text);
std::optional<std::uint64_t> to_count(std::string_view text);
std::optional<double> to_finite_number(std::string_view text);

// These throw bad_input, naming the nearest valid unit where the unit is at fault.

// "8", "4M", "1.5GiB", "64 kb". Suffixes are binary, as in nccl-tests, in either case.
std::uint64_t parse_size_bytes(std::string_view text);
// "30s", "250ms", "5m", "1h30m"; a bare number is seconds.
double parse_duration_s(std::string_view text);

std::int64_t parse_integer(std::string_view text);
// "5%" and "5" both give 5.
double parse_percent(std::string_view text);
// true, yes, on or 1; false, no, off or 0. Case is ignored.
bool parse_flag(std::string_view text);

// The shortest exact spelling that parse_size_bytes reads back: "4M", "1000".
std::string format_size(std::uint64_t bytes);
// Rounded, for people: "79.2 GiB".
std::string format_bytes(double bytes);
std::string format_duration(double seconds);
// Four significant digits, never with an exponent.
std::string format_number(double value);
// "2026-01-31 09:00:00" in the local time zone.
std::string format_local_time(std::int64_t unix_ms);

inline double gb_per_s(double bytes, double time_us) { return bytes / time_us / 1e3; }

}  // namespace fabricbench
