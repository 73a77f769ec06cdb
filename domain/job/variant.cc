#include "domain/job/variant.h"

#include <algorithm>
#include <functional>
#include <iterator>

#include "common/error.h"
#include "common/text.h"
#include "common/yaml/yaml_node.h"
#include "domain/backend.h"
#include "domain/job/models.h"
#include "domain/job/param_values.h"

namespace fabricbench {
namespace {

// A parameter that names a model stands for those of the model's figures that are not set.
void add_model_figures(const pb::BenchmarkSpec& benchmark, pb::Backend backend,
                       ParamSettings& settings) {
  const auto param = std::ranges::find_if(benchmark.params(), &pb::ParamSpec::names_model);
  if (param == benchmark.params().end()) {
    return;
  }
  settings.try_emplace(param->name(), ParamSetting{.text = default_on(backend, *param)});
  ParamSetting& model = settings.at(param->name());
  model.text = to_lower(trim(model.text));
  const auto yaml = lookup(built_in_models(), model.text);
  if (!yaml) {
    std::vector<std::string> names;
    std::ranges::transform(built_in_models(), std::back_inserter(names),
                           [](const auto& entry) { return entry.first; });
    fail(ErrorKind::bad_input, "{}: {}", model.origin,
         unknown_name(param->name(), model.text, names));
  }
  for (const auto& [name, value] : YamlNode::parse(model.text, *yaml).entries()) {
    settings.try_emplace(name, ParamSetting{.text = value.text(), .origin = model.text});
  }
}

void add_sweep(const pb::ParamSpec& param, const std::string& text, pb::Variant& variant) {
  const auto values = parse_values(param, text);
  size_t cases = values.size();
  for (const pb::Sweep& earlier : variant.sweeps()) {
    cases *= earlier.values_size();
  }
  if (cases > kMaxCasesPerStep) {
    fail(ErrorKind::bad_input, "the sweeps multiply to more than {} cases", kMaxCasesPerStep);
  }
  pb::Sweep& sweep = *variant.add_sweeps();
  sweep.set_key(stored_key(param));
  sweep.mutable_values()->Add(values.begin(), values.end());
}

}  // namespace

std::vector<std::string> settable_names(const pb::BenchmarkSpec& benchmark) {
  std::vector<std::string> names;
  std::ranges::transform(benchmark.params(), std::back_inserter(names), &pb::ParamSpec::name);
  std::ranges::transform(control_specs(benchmark), std::back_inserter(names), &pb::ParamSpec::name);
  return names;
}

pb::Variant resolve_variant(const pb::BenchmarkSpec& benchmark, pb::Backend backend,
                            ParamSettings settings) {
  add_model_figures(benchmark, backend, settings);
  // Calls `read` with the text that was set, or else with the default if there is one.
  const auto with_text = [&](const pb::ParamSpec& spec,
                             const std::function<void(const std::string&)>& read) {
    const auto given = lookup(settings, spec.name());
    const ParamSetting setting =
        given.value_or(ParamSetting{.text = default_on(backend, spec), .origin = benchmark.name()});
    if (!given && setting.text.empty()) {
      return;
    }
    try {
      read(setting.text);
    } catch (const Error& error) {
      fail(ErrorKind::bad_input, "{}: {}", setting.origin, error.what());
    }
  };
  pb::Variant variant;
  variant.set_backend(backend);
  variant.mutable_controls()->set_algorithm("auto");
  for (const pb::ParamSpec& param : benchmark.params()) {
    with_text(param, [&](const std::string& text) { add_sweep(param, text, variant); });
  }
  for (const pb::ParamSpec& control : control_specs(benchmark)) {
    with_text(control, [&](const std::string& text) {
      set_control(control.name(), parse_single_value(control, text), *variant.mutable_controls());
    });
  }
  return variant;
}

}  // namespace fabricbench
