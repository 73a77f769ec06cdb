#include "tools/sizing/section.h"

#include <algorithm>

#include "common/text.h"
#include "common/units.h"

namespace fabricbench::sizing {

void Section::require(const std::vector<std::string>& keys) const {
  std::vector<std::string> missing = keys;
  std::erase_if(missing, [&](const std::string& key) { return has(key); });
  if (!missing.empty()) {
    refuse(fmt::format("'{}' must be given", join(missing, "', '")));
  }
}

const YamlNode& Section::at(const std::string& key) const {
  require({key});
  return entries_.at(key);
}

std::optional<std::int64_t> Section::count(const std::string& key, double most) const {
  return has(key) ? std::optional(at(key).integer(1, most)) : std::nullopt;
}

std::optional<double> Section::number(const std::string& key, double least, double most) const {
  if (!has(key)) {
    return std::nullopt;
  }
  if (!to_finite_number(at(key).text())) {
    at(key).refuse(fmt::format(
        "'{}' is not a plain number such as 1200.5 or 2e12, with no unit or grouping of digits",
        at(key).text().substr(0, 80)));
  }
  return at(key).number(least, most);
}

std::optional<double> Section::share(const std::string& key, double least) const {
  if (!has(key)) {
    return std::nullopt;
  }
  const YamlNode& node = at(key);
  if (const auto bare = to_finite_number(node.text()); bare && *bare > 0 && *bare <= 1) {
    node.refuse(fmt::format("write {:g}% or {:g}%, whichever is meant", 100 * *bare, *bare));
  }
  if (node.share() < least) {
    node.refuse(fmt::format("it must be at least {:g}%", 100 * least));
  }
  return node.share();
}

std::optional<double> Section::duration_s(const std::string& key) const {
  if (!has(key)) {
    return std::nullopt;
  }
  const YamlNode& node = at(key);
  if (to_finite_number(node.text())) {
    node.refuse(fmt::format("give it a unit, as in {0}ms or {0}s", node.text()));
  }
  return node.checked([&] { return parse_duration_s(node.text()); });
}

std::optional<bool> Section::flag(const std::string& key) const {
  return has(key) ? std::optional(at(key).flag()) : std::nullopt;
}

std::optional<std::string> Section::text(const std::string& key) const {
  return has(key) ? std::optional(at(key).text()) : std::nullopt;
}

std::optional<std::string> Section::choice(const std::string& key,
                                           const std::vector<std::string>& choices) const {
  if (!has(key)) {
    return std::nullopt;
  }
  std::string name = to_lower(at(key).text());
  std::ranges::replace(name, '-', '_');
  if (std::ranges::count(choices, name) == 0) {
    at(key).refuse(unknown_name("value", at(key).text(), choices));
  }
  return name;
}

double parse_oversubscription(const std::string& text) {
  const std::vector<std::string> sides = split(text, ":");
  const double down = to_finite_number(sides.front()).value_or(0);
  const double up = sides.size() == 1 ? 1 : to_finite_number(sides.back()).value_or(0);
  if (sides.size() > 2 || up <= 0 || down < up || down > 1000 * up) {
    fail(ErrorKind::bad_input, "'{}' is not an oversubscription from 1:1 to 1000:1",
         printable(text.substr(0, 80)));
  }
  return down / up;
}

}  // namespace fabricbench::sizing
