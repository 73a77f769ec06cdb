#include "agent/config/secrets.h"

#include <absl/strings/str_replace.h>

#include <algorithm>
#include <array>

#include "common/text.h"

namespace fabricbench {
namespace {

// Shorter values are switches and numbers, which ordinary text holds too.
constexpr size_t kShortestSecret = 6;
constexpr const char* kBlot = "[secret]";

}  // namespace

bool is_secret_name(const std::string& variable) {
  constexpr auto kWords = std::to_array<std::string_view>(
      {"key", "token", "secret", "password", "passwd", "credential", "auth", "precondition"});
  const std::string name = to_lower(variable);
  return std::ranges::any_of(kWords,
                             [&](auto word) { return name.find(word) != std::string::npos; });
}

std::string without_secrets(std::string text, const Environment& environment) {
  std::vector<std::pair<std::string, std::string>> blots;
  for (const auto& [name, value] : environment) {
    if (is_secret_name(name) && value.size() >= kShortestSecret) {
      blots.emplace_back(printable(value), kBlot);
    }
  }
  absl::StrReplaceAll(blots, &text);
  for (size_t scheme = text.find("://"); scheme != std::string::npos;
       scheme = text.find("://", scheme + 1)) {
    const size_t start = scheme + 3;
    if (const size_t end = text.find_first_of("@/ \n", start);
        end != std::string::npos && text[end] == '@') {
      text.replace(start, end - start, kBlot);
    }
  }
  return text;
}

}  // namespace fabricbench
