#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace fabricbench {

inline constexpr size_t kMaxHostListNames = 65536;

// Expands Slurm's syntax: "n[017-018,021],rack[1-2]-gpu[1-4]". Padding and order are kept and
// repeats dropped. Names are separated by commas or blanks. Throws bad_input.
std::vector<std::string> expand_host_list(std::string_view list);

// A short spelling of the same set of names: "n[1-3,7]".
std::string compress_host_list(std::vector<std::string> names);

// Orders numbers within names by value, so that n2 comes before n10.
struct NaturalOrder {
  bool operator()(std::string_view left, std::string_view right) const;
};

// Throws bad_input unless `name` is 1 to 253 letters, digits, dots, dashes and underscores.
void require_valid_node_name(std::string_view name);

}  // namespace fabricbench
