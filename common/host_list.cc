#include "common/host_list.h"

#include <algorithm>
#include <cctype>
#include <unordered_set>

#include "common/error.h"
#include "common/text.h"
#include "common/units.h"

namespace fabricbench {
namespace {

constexpr std::string_view kDecimalDigits = "0123456789";
constexpr size_t kMaxNameLength = 253;
constexpr size_t kMaxNumberDigits = 15;

void require_within_name_limit(size_t count) {
  if (count > kMaxHostListNames) {
    fail(ErrorKind::bad_input, "the host list expands to more than {} names", kMaxHostListNames);
  }
}

// "017-018,021" gives 017, 018 and 021.
std::vector<std::string> expand_ranges(std::string_view ranges) {
  std::vector<std::string> numbers;
  for (const std::string& range : split(ranges, ",")) {
    const auto ends = split(range, "-");
    const auto first = to_count(ends.front());
    const auto last = to_count(ends.back());
    if (ends.size() > 2 || !first || !last || *first > *last ||
        ends.back().size() > kMaxNumberDigits) {
      fail(ErrorKind::bad_input, "'{}' in a host list is not a number or a rising range like 1-8",
           printable(range));
    }
    require_within_name_limit(numbers.size() + (*last - *first) + 1);
    for (auto number = *first; number <= *last; ++number) {
      numbers.push_back(fmt::format("{:0{}}", number, ends.front().size()));
    }
  }
  return numbers;
}

std::vector<std::string> expand_pattern(std::string_view pattern) {
  std::vector<std::string> names = {""};
  for (std::string_view rest = pattern; !rest.empty();) {
    const size_t open = rest.find('[');
    const size_t close = rest.find(']');
    if (close < open || (open != std::string_view::npos && close == std::string_view::npos)) {
      fail(ErrorKind::bad_input, "unmatched bracket in the host list '{}'", printable(pattern));
    }
    const bool last = open == std::string_view::npos;
    const auto numbers = last ? std::vector<std::string>{""}
                              : expand_ranges(rest.substr(open + 1, close - open - 1));
    require_within_name_limit(names.size() * numbers.size());
    std::vector<std::string> longer;
    for (const auto& name : names) {
      for (const auto& number : numbers) {
        longer.push_back(fmt::format("{}{}{}", name, rest.substr(0, open), number));
        require_valid_node_name(longer.back());
      }
    }
    names = std::move(longer);
    rest = last ? "" : rest.substr(close + 1);
  }
  return names;
}

// The pieces between commas and white space, other than those within brackets.
std::vector<std::string_view> patterns_in(std::string_view list) {
  std::vector<std::string_view> patterns;
  size_t start = 0;
  bool in_brackets = false;
  for (size_t i = 0; i < list.size(); ++i) {
    const auto letter = static_cast<unsigned char>(list[i]);
    if (letter == '[' || letter == ']') {
      in_brackets = letter == '[';
    } else if (!in_brackets && (letter == ',' || std::isspace(letter) != 0)) {
      patterns.push_back(list.substr(start, i - start));
      start = i + 1;
    }
  }
  patterns.push_back(list.substr(start));
  std::erase(patterns, "");
  return patterns;
}

// The leading run of digits, or else the first character.
std::string_view first_token(std::string_view text) {
  return text.substr(0, std::max<size_t>(1, text.find_first_not_of(kDecimalDigits)));
}

std::string_view without_number(std::string_view name) {
  const size_t length = name.find_last_not_of(kDecimalDigits) + 1;
  return name.size() - length > kMaxNumberDigits ? name : name.substr(0, length);
}

// The inverse of expand_ranges.
std::string compress_ranges(const std::vector<std::string>& numbers) {
  std::vector<std::string> ranges;
  for (size_t first = 0; first < numbers.size();) {
    const auto start = to_count(numbers[first]).value_or(0);
    size_t end = first + 1;
    while (end < numbers.size() &&
           numbers[end] == fmt::format("{:0{}}", start + (end - first), numbers[first].size())) {
      ++end;
    }
    ranges.push_back(end - first == 1 ? numbers[first] : numbers[first] + "-" + numbers[end - 1]);
    first = end;
  }
  return join(ranges, ",");
}

}  // namespace

std::vector<std::string> expand_host_list(std::string_view list) {
  std::vector<std::string> names;
  std::unordered_set<std::string> seen;
  size_t expanded = 0;
  for (const std::string_view pattern : patterns_in(list)) {
    for (auto& name : expand_pattern(pattern)) {
      require_within_name_limit(++expanded);
      if (seen.insert(name).second) {
        names.push_back(std::move(name));
      }
    }
  }
  if (names.empty()) {
    fail(ErrorKind::bad_input, "the host list is empty");
  }
  return names;
}

std::string compress_host_list(std::vector<std::string> names) {
  std::ranges::sort(names, NaturalOrder());
  names.erase(std::ranges::unique(names).begin(), names.end());
  std::vector<std::string> groups;
  for (size_t first = 0; first < names.size();) {
    const std::string_view prefix = without_number(names[first]);
    std::vector<std::string> numbers;
    for (size_t i = first;
         i < names.size() && names[i] != prefix && without_number(names[i]) == prefix; ++i) {
      numbers.push_back(names[i].substr(prefix.size()));
    }
    groups.push_back(numbers.size() < 2 ? names[first]
                                        : fmt::format("{}[{}]", prefix, compress_ranges(numbers)));
    first += std::max<size_t>(1, numbers.size());
  }
  return join(groups, ",");
}

bool NaturalOrder::operator()(std::string_view left, std::string_view right) const {
  while (!left.empty() && !right.empty()) {
    const auto a = first_token(left);
    const auto b = first_token(right);
    if (a != b) {
      const bool both_numbers = kDecimalDigits.find(a[0]) != std::string_view::npos &&
                                kDecimalDigits.find(b[0]) != std::string_view::npos;
      return both_numbers && a.size() != b.size() ? a.size() < b.size() : a < b;
    }
    left.remove_prefix(a.size());
    right.remove_prefix(b.size());
  }
  return left.size() < right.size();
}

void require_valid_node_name(std::string_view name) {
  const auto allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '.' || letter == '-' || letter == '_';
  };
  if (name.empty() || name.size() > kMaxNameLength || !std::ranges::all_of(name, allowed)) {
    fail(ErrorKind::bad_input,
         "'{}' is not a node name: use 1 to {} letters, digits, dots, dashes and underscores",
         printable(name.substr(0, 80)), kMaxNameLength);
  }
}

}  // namespace fabricbench
