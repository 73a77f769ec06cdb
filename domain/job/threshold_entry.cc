#include "domain/job/threshold_entry.h"

#include <algorithm>

#include "common/error.h"
#include "common/text.h"
#include "common/units.h"
#include "domain/job/param_values.h"
#include "domain/job/steps.h"
#include "domain/result_keys.h"

namespace fabricbench {
namespace {

double read_limit(const YamlNode& node) {
  const auto number = to_finite_number(node.text());
  if (!number) {
    node.refuse(fmt::format("'{}' is not a number; the metric's name gives the unit", node.text()));
  }
  return *number;
}

std::vector<std::string> metric_names(const pb::BenchmarkSpec& benchmark, const pb::Step& step) {
  std::vector<std::string> names;
  for (const auto& metric : benchmark.metrics()) {
    names.push_back(metric.name());
    if (metric.per_watt()) {
      names.insert(names.end(),
                   {per_watt_name(metric.name()), metric_key::kPower, metric_key::kEnergy});
    }
  }
  if (step.placement() == pb::PLACEMENT_SCALING) {
    names.insert(names.end(), {kEfficiency, kRelativeEfficiency});
  }
  return names;
}

void read_where(const YamlNode& node, const pb::BenchmarkSpec& benchmark,
                pb::Threshold& threshold) {
  std::vector<std::string> names;
  for (const auto& param : benchmark.params()) {
    names.push_back(param.name());
  }
  for (const auto& entry : node.entries(names, "parameter")) {
    const pb::ParamSpec& spec =
        *std::ranges::find(benchmark.params(), entry.first, &pb::ParamSpec::name);
    (*threshold.mutable_where())[stored_key(spec)] =
        entry.second.checked([&] { return parse_single_value(spec, entry.second.text()); });
  }
}

}  // namespace

pb::Threshold read_threshold(const YamlNode& node, const pb::BenchmarkSpec& benchmark,
                             const pb::Step& step) {
  const auto entries = node.entries({"metric", "min", "max", "where"});
  if (!entries.contains("metric") || (!entries.contains("min") && !entries.contains("max"))) {
    node.refuse("each needs a metric, and a min or a max");
  }
  pb::Threshold threshold;
  threshold.set_metric(to_lower(entries.at("metric").text()));
  if (const auto names = metric_names(benchmark, step);
      std::ranges::count(names, threshold.metric()) == 0) {
    entries.at("metric").refuse(unknown_name("metric", threshold.metric(), names));
  }
  if (const auto min = lookup(entries, "min")) {
    threshold.set_min(read_limit(*min));
  }
  if (const auto max = lookup(entries, "max")) {
    threshold.set_max(read_limit(*max));
  }
  if (threshold.has_min() && threshold.has_max() && threshold.min() > threshold.max()) {
    node.refuse("min is above max");
  }
  if (const auto where = lookup(entries, "where")) {
    read_where(*where, benchmark, threshold);
  }
  return threshold;
}

}  // namespace fabricbench
