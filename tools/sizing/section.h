#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/yaml/yaml_node.h"

namespace fabricbench::sizing {

// The keys of one YAML mapping. A reader gives nothing for a key that is absent, and throws
// bad_input, with file and line, for a value that is wrong.
class Section {
 public:
  Section(const YamlNode& node, const std::vector<std::string>& keys)
      : node_(node), entries_(node.entries(keys)) {}

  bool has(const std::string& key) const { return entries_.contains(key); }
  // Refuses the section if one is absent.
  void require(const std::vector<std::string>& keys) const;
  const YamlNode& at(const std::string& key) const;
  [[noreturn]] void refuse(const std::string& problem) const { node_.refuse(problem); }

  // At least 1.
  std::optional<std::int64_t> count(const std::string& key, double most) const;
  std::optional<double> number(const std::string& key, double least, double most) const;
  // "70%" gives 0.7. A bare number up to 1 could be either, and is refused.
  std::optional<double> share(const std::string& key, double least = 0) const;
  std::optional<double> duration_s(const std::string& key) const;
  std::optional<bool> flag(const std::string& key) const;
  std::optional<std::string> text(const std::string& key) const;
  // Lower-cased, with underscores for dashes.
  std::optional<std::string> choice(const std::string& key,
                                    const std::vector<std::string>& choices) const;

 private:
  YamlNode node_;
  std::map<std::string, YamlNode> entries_;
};

// "3" or "3:1". Throws bad_input.
double parse_oversubscription(const std::string& text);

}  // namespace fabricbench::sizing
