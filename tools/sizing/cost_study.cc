#include "tools/sizing/cost_study.h"

#include <algorithm>

#include "common/text.h"
#include "tools/sizing/section.h"

namespace fabricbench::sizing {
namespace {

constexpr double kMostMoney = 1e15;
// Each input of each system is varied, and each variation ranks them all.
constexpr size_t kMostSystems = 32;

void keep(const std::string& key, std::optional<double> value, Figures& figures) {
  if (value) {
    figures[key] = *value;
  }
}

// 250.000 is a quarter of a million in much of the world.
std::optional<double> read_large(const Section& section, const std::string& key) {
  const std::string text = section.text(key).value_or("");
  if (const size_t point = text.find('.'); point >= 1 && point <= 3 && text.size() == point + 4 &&
                                           text.find_first_of("eE") == std::string::npos &&
                                           !text.starts_with('0')) {
    section.at(key).refuse(fmt::format("'{}' is ambiguous; write {} or {}0", text,
                                       text.substr(0, point) + text.substr(point + 1), text));
  }
  return section.number(key, 0.001, kMostMoney);
}

CostSystem read_system(const YamlNode& node, const CostStudy& study) {
  const Section section(node, {"name", "hardware", "from", "gpus", "tokens_per_s", "node_price",
                               "node_power_w", "upkeep_per_year", "rent_per_gpu_hour", "reserved"});
  section.require({"name"});
  CostSystem system{.name = *section.text("name"),
                    .from_run = section.text("from").value_or(""),
                    .gpus = section.count("gpus", 1 << 20),
                    .tokens_per_s = read_large(section, "tokens_per_s"),
                    .reserved = section.flag("reserved").value_or(false)};
  if (system.name.empty() || system.name.size() > 200) {
    section.at("name").refuse("a name has 1 to 200 bytes");
  }
  if (std::ranges::count(study.systems, system.name, &CostSystem::name) > 0) {
    section.at("name").refuse("another system has this name");
  }
  if (section.has("hardware")) {
    system.hardware = read_hardware(section.at("hardware"));
  }
  keep("node_price", read_large(section, "node_price"), system.figures);
  keep("node_power_w", read_large(section, "node_power_w"), system.figures);
  keep("upkeep_per_year", section.share("upkeep_per_year"), system.figures);
  keep("rent_per_gpu_hour", section.number("rent_per_gpu_hour", 1e-6, kMostMoney), system.figures);
  if (!section.has("node_price") && !section.has("rent_per_gpu_hour")) {
    section.refuse("a system needs node_price, rent_per_gpu_hour or both; no price is built in");
  }
  if (!study.workload || system.tokens_per_s) {
    section.require({"gpus"});
  } else if (system.hardware.accelerator.empty() && system.from_run.empty()) {
    section.refuse("a system needs hardware.accelerator, 'from' a run, or its own tokens_per_s");
  } else if (system.gpus && study.workload->inference) {
    section.at("gpus").refuse("the workload's requests_per_s decides this");
  }
  return system;
}

}  // namespace

const std::vector<std::string>& cost_criteria() {
  static const std::vector<std::string> names = {"cost", "throughput", "power", "latency", "gpus"};
  return names;
}

CostStudy parse_cost_study(const std::string& file_name, const std::string& text) {
  const Section top(YamlNode::parse(file_name, text),
                    {"currency", "years", "utilisation", "electricity_per_kwh", "pue", "idle_power",
                     "model", "training", "inference", "systems", "requirements", "weights"});
  top.require({"years", "utilisation", "systems"});
  CostStudy study{.currency = printable(top.text("currency").value_or("").substr(0, 32))};
  keep("years", top.number("years", 0.01, kMostYears), study.figures);
  keep("utilisation", top.share("utilisation", 0.001), study.figures);
  keep("electricity_per_kwh", top.number("electricity_per_kwh", 0, kMostMoney), study.figures);
  keep("pue", top.number("pue", 1, 10), study.figures);
  keep("idle_power", top.share("idle_power"), study.figures);
  if (top.has("model") || top.has("training") || top.has("inference")) {
    study.workload = read_workload(top);
  }
  const std::vector<YamlNode> systems = top.at("systems").items();
  if (systems.empty() || systems.size() > kMostSystems) {
    top.at("systems").refuse(fmt::format("give 1 to {} systems", kMostSystems));
  }
  for (const YamlNode& node : systems) {
    study.systems.push_back(read_system(node, study));
    if (study.systems.back().figures.contains("node_price")) {
      top.require({"electricity_per_kwh", "pue"});
    }
  }
  if (top.has("requirements")) {
    const std::vector<std::string> keys = {"max_total_cost",    "max_power_kw",
                                           "max_gpus",          "min_tokens_per_s",
                                           "max_days_to_train", "max_cost_per_million_tokens"};
    const Section section(top.at("requirements"), keys);
    for (const std::string& key : keys) {
      keep(key, key == "max_total_cost" ? read_large(section, key) : section.number(key, 0, 1e18),
           study.requirements);
    }
  }
  if (top.has("weights")) {
    const Section section(top.at("weights"), cost_criteria());
    for (const std::string& key : cost_criteria()) {
      keep(key, section.number(key, 0, 1e6), study.weights);
    }
    std::erase_if(study.weights, [](const auto& weight) { return weight.second == 0; });
    if (study.weights.empty()) {
      section.refuse("at least one weight must be more than 0");
    }
  }
  return study;
}

}  // namespace fabricbench::sizing
