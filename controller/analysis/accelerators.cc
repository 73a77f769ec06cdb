#include "controller/analysis/accelerators.h"

#include <algorithm>

#include "common/units.h"
#include "controller/job/yaml_node.h"

namespace fabricbench {
namespace {

std::map<std::string, double> read_figures(const YamlNode& node) {
  std::map<std::string, double> figures;
  for (const auto& [name, value] : node.entries()) {
    figures[name] = to_finite_number(value.text()).value_or(0);
    if (figures[name] <= 0) {
      value.refuse("expected a positive number");
    }
  }
  return figures;
}

std::vector<Accelerator> read_accelerators() {
  const std::map<std::string, std::string> files = {
#include "accelerators.inc"
  };
  std::vector<Accelerator> accelerators;
  for (const YamlNode& node :
       YamlNode::parse("accelerators.yaml", files.at("accelerators")).items()) {
    const auto fields = node.entries({"name", "source", "peaks", "floors", "nvlinks"});
    const auto links =
        fields.contains("nvlinks") ? to_count(fields.at("nvlinks").text()) : std::nullopt;
    accelerators.push_back({.name = fields.at("name").text(),
                            .source = fields.at("source").text(),
                            .peaks = read_figures(fields.at("peaks")),
                            .floors = read_figures(fields.at("floors")),
                            .nvlinks = static_cast<unsigned>(links.value_or(0))});
  }
  return accelerators;
}

}  // namespace

const std::vector<Accelerator>& known_accelerators() {
  static const std::vector<Accelerator> accelerators = read_accelerators();
  return accelerators;
}

const Accelerator* find_accelerator(const std::string& model) {
  const auto found = std::ranges::find(known_accelerators(), model, &Accelerator::name);
  return found == known_accelerators().end() ? nullptr : &*found;
}

}  // namespace fabricbench
