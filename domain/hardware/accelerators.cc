#include "domain/hardware/accelerators.h"

#include <algorithm>
#include <cctype>

#include "common/names.h"
#include "common/text.h"
#include "common/yaml/yaml_node.h"

namespace fabricbench {
namespace {

// For an entry that sets none: the lowest that any built-in model has.
constexpr double kDefaultGemmFloor = 0.25;
constexpr double kDefaultTransferFloor = 0.6;

std::map<std::string, double> read_figures(const YamlNode& node,
                                           const std::vector<std::string>& names, double most) {
  std::map<std::string, double> figures;
  for (const auto& [name, value] : node.entries(names)) {
    figures[name] = value.number(0.001, most);
  }
  return figures;
}

Accelerator read_accelerator(const YamlNode& node) {
  const auto fields = node.entries({"name", "vendor", "aliases", "source", "peaks", "floors",
                                    "nvlinks", "mesh_peers", "memory_gb", "power_w", "gemm_share"});
  for (const char* key : {"name", "source", "peaks"}) {
    if (!fields.contains(key) || (fields.at(key).is_scalar() && fields.at(key).text().empty())) {
      node.refuse(fmt::format("an accelerator needs '{}'", key));
    }
  }
  const auto number = [&](const char* key, double most) {
    return fields.contains(key) ? std::optional(fields.at(key).number(0.001, most)) : std::nullopt;
  };
  const auto count = [&](const char* key) {
    return fields.contains(key) ? static_cast<unsigned>(fields.at(key).integer(0, 1024)) : 0;
  };
  std::vector<std::string> resources = peak_dtypes();
  resources.insert(resources.end(), {"memory", "nvlink", "link", "pcie", "c2c"});
  Accelerator entry{.name = fields.at("name").text(),
                    .vendor = fields.contains("vendor") ? fields.at("vendor").text() : "",
                    .source = fields.at("source").text(),
                    .peaks = read_figures(fields.at("peaks"), resources, 1e7),
                    .nvlinks = count("nvlinks"),
                    .mesh_peers = count("mesh_peers"),
                    .memory_gb = number("memory_gb", 1e6),
                    .power_w = number("power_w", 1e6),
                    .gemm_share = number("gemm_share", 1)};
  if (fields.contains("aliases")) {
    entry.aliases = split(fields.at("aliases").text_list(), ",");
  }
  if (fields.contains("floors")) {
    entry.floors = read_figures(fields.at("floors"), {kGemmFloor, "memory", "nvlink"}, 1);
  }
  entry.floors.try_emplace(kGemmFloor, kDefaultGemmFloor);
  entry.floors.try_emplace("memory", kDefaultTransferFloor);
  if (entry.peaks.contains("nvlink")) {
    entry.floors.try_emplace("nvlink", kDefaultTransferFloor);
  }
  return entry;
}

std::vector<Accelerator>& catalogue_entries() {
  static std::vector<Accelerator> accelerators = [] {
    const std::map<std::string, std::string> files = {
#include "accelerators.inc"
    };
    return parse_accelerators("accelerators.yaml", files.at("accelerators"));
  }();
  return accelerators;
}

std::string letters_and_digits(const std::string& name) {
  std::string kept = to_lower(name);
  std::erase_if(kept, [](unsigned char c) { return std::isalnum(c) == 0; });
  return kept;
}

}  // namespace

std::optional<double> Accelerator::link_gb_per_s() const {
  return lookup(peaks, peaks.contains("nvlink") ? "nvlink" : "link");
}

const std::vector<std::string>& peak_dtypes() {
  static const std::vector<std::string> names = {"fp64", "fp32", "tf32", "fp16",
                                                 "bf16", "fp8",  "int8"};
  return names;
}

std::vector<Accelerator> parse_accelerators(const std::string& file_name, const std::string& text) {
  std::vector<Accelerator> accelerators;
  for (const YamlNode& node : YamlNode::parse(file_name, text).items()) {
    Accelerator entry = read_accelerator(node);
    if (std::ranges::count(accelerators, entry.name, &Accelerator::name) > 0) {
      node.refuse(entry.name + " is listed twice");
    }
    accelerators.push_back(std::move(entry));
  }
  return accelerators;
}

void add_accelerators(std::vector<Accelerator> added) {
  std::vector<Accelerator>& entries = catalogue_entries();
  for (Accelerator& entry : added) {
    const auto old = std::ranges::find(entries, entry.name, &Accelerator::name);
    if (old == entries.end()) {
      entries.push_back(std::move(entry));
      continue;
    }
    // Files that call the old entry by an alias go on working.
    entry.aliases.insert(entry.aliases.end(), old->aliases.begin(), old->aliases.end());
    if (entry.vendor.empty()) {
      entry.vendor = old->vendor;
    }
    *old = std::move(entry);
  }
}

const std::vector<Accelerator>& known_accelerators() { return catalogue_entries(); }

const Accelerator* find_accelerator(const std::string& model) {
  const auto found = std::ranges::find(known_accelerators(), model, &Accelerator::name);
  return found == known_accelerators().end() ? nullptr : &*found;
}

const Accelerator& accelerator_called(const std::string& given) {
  const Accelerator* found = find_accelerator(given);
  if (found != nullptr) {
    return *found;
  }
  const std::string wanted = letters_and_digits(given);
  std::vector<std::string> names;
  for (const Accelerator& entry : known_accelerators()) {
    const std::string vendor = letters_and_digits(entry.vendor);
    const auto matches = [&](const std::string& name) {
      const std::string plain = letters_and_digits(name);
      return !wanted.empty() &&
             (plain == wanted || plain == vendor + wanted || vendor + plain == wanted);
    };
    // The last match, so that the user's entries win.
    if (matches(entry.name) || std::ranges::any_of(entry.aliases, matches)) {
      found = &entry;
    }
    names.push_back(entry.name);
    names.insert(names.end(), entry.aliases.begin(), entry.aliases.end());
  }
  if (found == nullptr) {
    fail(ErrorKind::bad_input,
         "unknown accelerator '{}'{} (`fabricbench catalog` lists them, and --catalog adds your "
         "own)",
         printable(given.substr(0, 80)), did_you_mean(given, names));
  }
  return *found;
}

}  // namespace fabricbench
