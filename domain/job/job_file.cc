#include "domain/job/job_file.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "common/host_list.h"
#include "common/text.h"
#include "common/units.h"
#include "common/yaml/yaml_node.h"
#include "domain/job/models.h"
#include "domain/job/param_values.h"
#include "domain/job/request.h"
#include "domain/job/steps.h"

namespace fabricbench {
namespace {

constexpr size_t kMaxSteps = 256;

using Entries = std::map<std::string, YamlNode>;

// A parameter's text, and what to put in front of a complaint about it.
struct Setting {
  std::string text;
  std::string origin;
};
using Settings = std::map<std::string, Setting>;

std::vector<std::string> settable_names(const pb::BenchmarkSpec& benchmark) {
  std::vector<std::string> names;
  std::ranges::transform(benchmark.params(), std::back_inserter(names), &pb::ParamSpec::name);
  std::ranges::transform(control_specs(benchmark), std::back_inserter(names), &pb::ParamSpec::name);
  return names;
}

Settings read_overrides(const std::vector<std::string>& overrides) {
  Settings settings;
  for (const std::string& pair : overrides) {
    const size_t equals = pair.find('=');
    if (equals == std::string::npos) {
      fail(ErrorKind::bad_input, "--set {}: write KEY=VALUE", printable(pair));
    }
    settings[to_lower(trim(pair.substr(0, equals)))] = {.text = pair.substr(equals + 1),
                                                        .origin = "--set " + printable(pair)};
  }
  return settings;
}

// A benchmark's `model` stands for those of its figures that are not set.
void add_model_figures(const pb::BenchmarkSpec& benchmark, pb::Backend backend,
                       Settings& settings) {
  const auto param = std::ranges::find(benchmark.params(), "model", &pb::ParamSpec::name);
  if (param == benchmark.params().end() || benchmark.custom()) {
    return;
  }
  Setting& model =
      settings
          .try_emplace("model", Setting{.text = backend == pb::BACKEND_CPU ? param->cpu_default()
                                                                           : param->cuda_default()})
          .first->second;
  model.text = to_lower(trim(model.text));
  const auto yaml = lookup(built_in_models(), model.text);
  if (!yaml) {
    std::vector<std::string> names;
    std::ranges::transform(built_in_models(), std::back_inserter(names),
                           [](const auto& entry) { return entry.first; });
    fail(ErrorKind::bad_input, "{}: {}", model.origin, unknown_name("model", model.text, names));
  }
  for (const auto& [name, value] : YamlNode::parse(model.text, *yaml).entries()) {
    settings.try_emplace(name, Setting{.text = value.text(), .origin = model.text});
  }
}

pb::Variant resolve_variant(const pb::BenchmarkSpec& benchmark, pb::Backend backend,
                            Settings settings) {
  add_model_figures(benchmark, backend, settings);
  pb::Variant variant;
  variant.set_backend(backend);
  variant.mutable_controls()->set_algorithm("auto");
  size_t cases = 1;
  const auto resolve = [&](const pb::ParamSpec& spec, bool is_control) {
    const auto given = lookup(settings, spec.name());
    const Setting setting = given.value_or(
        Setting{.text = backend == pb::BACKEND_CPU ? spec.cpu_default() : spec.cuda_default(),
                .origin = benchmark.name()});
    if (!given && setting.text.empty()) {
      return;
    }
    try {
      if (is_control) {
        set_control(spec.name(), parse_single_value(spec, setting.text),
                    *variant.mutable_controls());
        return;
      }
      const auto values = parse_values(spec, setting.text);
      cases *= values.size();
      if (cases > kMaxCasesPerStep) {
        fail(ErrorKind::bad_input, "the sweeps multiply to more than {} cases", kMaxCasesPerStep);
      }
      pb::Sweep& sweep = *variant.add_sweeps();
      sweep.set_key(stored_key(spec));
      sweep.mutable_values()->Add(values.begin(), values.end());
    } catch (const Error& error) {
      fail(ErrorKind::bad_input, "{}: {}", setting.origin, error.what());
    }
  };
  for (const auto& param : benchmark.params()) {
    resolve(param, false);
  }
  for (const auto& control : control_specs(benchmark)) {
    resolve(control, true);
  }
  return variant;
}

double read_duration_s(const YamlNode& node, double longest_s) {
  const auto spec = param_spec("", pb::PARAM_TYPE_DURATION, 0, longest_s);
  return node.checked([&] { return parse_single_value(spec, node.text()).number(); });
}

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
      names.insert(names.end(), {per_watt_name(metric.name()), "power_w", "energy_j"});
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

pb::Threshold read_threshold(const YamlNode& node, const pb::BenchmarkSpec& benchmark,
                             const pb::Step& step) {
  const Entries entries = node.entries({"metric", "min", "max", "where"});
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

const pb::BenchmarkSpec& read_benchmark(const YamlNode& name, const pb::Catalog& catalog) {
  const pb::BenchmarkSpec* benchmark = find_benchmark(catalog, to_lower(name.text()));
  if (benchmark == nullptr) {
    fail(ErrorKind::bad_input, "{}: {}", name.where(),
         unknown_name("benchmark", name.text(), benchmark_names(catalog)));
  }
  return *benchmark;
}

void read_where_it_runs(const Entries& entries, const pb::BenchmarkSpec& benchmark,
                        pb::Step& step) {
  const bool collective = benchmark.scope() == pb::SCOPE_COLLECTIVE || benchmark.spans_nodes();
  step.set_placement(collective ? pb::PLACEMENT_ALL_NODES : pb::PLACEMENT_EACH_NODE);
  if (benchmark.probes_fabric()) {
    step.set_placement(pb::PLACEMENT_DIAGNOSIS);
  }
  if (const auto node = lookup(entries, "placement")) {
    step.set_placement(
        node->checked([&] { return parse_enum<pb::Placement>(node->text(), "placement"); }));
    if (benchmark.probes_fabric() != (step.placement() == pb::PLACEMENT_DIAGNOSIS)) {
      node->refuse("a diagnosis runs fabric_probe, and nothing else does");
    }
    if (step.placement() == pb::PLACEMENT_SCALING && collective &&
        benchmark.scaling_metric().empty()) {
      node->refuse(benchmark.name() + " has no metric that scales");
    }
    if (!collective && step.placement() != pb::PLACEMENT_EACH_NODE) {
      node->refuse(benchmark.name() + " is not a collective, so it runs on each node by itself");
    }
  }
  if (const auto node = lookup(entries, "backend")) {
    step.set_backend(
        node->checked([&] { return parse_enum<pb::Backend>(node->text(), "backend"); }));
    if (std::ranges::count(benchmark.backends(), step.backend()) == 0) {
      node->refuse(fmt::format("{} does not run on {}", benchmark.name(), name_of(step.backend())));
    }
  }
}

pb::Step read_step(const YamlNode& node, const Settings& overrides, const pb::Catalog& catalog) {
  const Entries entries = node.is_scalar()
                              ? Entries{{"name", node}}
                              : node.entries({"name", "params", "cpu", "cuda", "thresholds",
                                              "placement", "backend", "optional", "informational"});
  if (!entries.contains("name")) {
    node.refuse("each needs a name, such as 'name: all_reduce'");
  }
  const pb::BenchmarkSpec& benchmark = read_benchmark(entries.at("name"), catalog);
  pb::Step step;
  step.set_benchmark(benchmark.name());
  read_where_it_runs(entries, benchmark, step);
  if (const auto optional = lookup(entries, "optional")) {
    step.set_optional(optional->flag());
  }
  if (const auto informational = lookup(entries, "informational")) {
    step.set_informational(informational->flag());
  }

  const auto names = settable_names(benchmark);
  for (const pb::Backend backend : {pb::BACKEND_CPU, pb::BACKEND_CUDA}) {
    if (std::ranges::count(benchmark.backends(), backend) == 0 ||
        (step.has_backend() && step.backend() != backend)) {
      if (const auto unused = lookup(entries, name_of(backend))) {
        unused->refuse("this step never runs on that backend");
      }
      continue;
    }
    Settings settings;
    for (const std::string& section : {std::string("params"), name_of(backend)}) {
      if (const auto params = lookup(entries, section)) {
        for (const auto& [name, value] : params->entries(names, "parameter")) {
          settings[name] = {.text = value.text_list(), .origin = value.where() + ": " + name};
        }
      }
    }
    // What the file says must be right even where an override replaces it.
    resolve_variant(benchmark, backend, settings);
    for (const auto& [name, setting] : overrides) {
      if (std::ranges::count(names, name) > 0) {
        settings[name] = setting;
      }
    }
    *step.add_variants() = resolve_variant(benchmark, backend, settings);
  }
  if (const auto thresholds = lookup(entries, "thresholds")) {
    const auto items = thresholds->items();
    if (items.size() > kMaxSteps) {
      thresholds->refuse(fmt::format("a benchmark may have at most {}", kMaxSteps));
    }
    for (const YamlNode& threshold : items) {
      *step.add_thresholds() = read_threshold(threshold, benchmark, step);
    }
  }
  return step;
}

// A step, or a suite that stands for its steps. A suite's own keys, such as `strict`, are added to
// `job_keys` unless they are there already.
void read_steps(const YamlNode& node, const Settings& overrides, const pb::Catalog& catalog,
                Entries& job_keys, pb::Job& job) {
  const bool is_suite =
      !node.is_scalar() && std::ranges::any_of(node.entries(), [](const auto& entry) {
        return to_lower(entry.first) == "suite";
      });
  if (!is_suite) {
    *job.add_steps() = read_step(node, overrides, catalog);
    return;
  }
  const YamlNode name = node.entries({"suite"}).at("suite");
  const auto yaml = lookup(built_in_suites(), to_lower(name.text()));
  if (!yaml) {
    std::vector<std::string> names;
    std::ranges::transform(built_in_suites(), std::back_inserter(names),
                           [](const auto& suite) { return suite.first; });
    fail(ErrorKind::bad_input, "{}: {}", name.where(), unknown_name("suite", name.text(), names));
  }
  Entries suite = YamlNode::parse(name.text(), *yaml).entries();
  suite.erase("name");
  job_keys.insert(suite.begin(), suite.end());
  for (const YamlNode& step : suite.at("benchmarks").items()) {
    read_steps(step, overrides, catalog, job_keys, job);
  }
}

void read_job_settings(const Entries& entries, pb::Job& job) {
  for (const auto& entry : entries) {
    const auto& [key, node] = entry;
    if (key == "name") {
      job.set_name(join(words(printable(node.text().substr(0, 200))), " "));
    } else if (key == "nodes") {
      const auto names = node.checked([&] { return expand_host_list(entry.second.text_list()); });
      job.mutable_nodes()->Add(names.begin(), names.end());
    } else if (key == "selector") {
      for (const auto& [label, value] : node.entries()) {
        (*job.mutable_selector())[label] = value.text();
      }
    } else if (key == "priority") {
      job.set_priority(static_cast<std::int32_t>(node.integer(INT32_MIN, INT32_MAX)));
    } else if (key == "strict") {
      job.set_strict(node.flag());
    } else if (key == "skip_faulty") {
      job.set_skip_faulty(node.flag());
    } else if (key == "yield_to_tenants") {
      job.set_yield_to_tenants(node.flag());
    } else if (key == "track_drift") {
      job.set_track_drift(node.flag());
    } else if (key == "time_budget") {
      job.set_time_budget_s(read_duration_s(node, 7 * 86400));
    } else if (key == "cross_switch_flows") {
      job.set_cross_switch_flows(static_cast<std::uint32_t>(node.integer(1, 1e6)));
    } else if (key == "seed") {
      job.set_seed(static_cast<std::uint32_t>(node.integer(0, UINT32_MAX)));
    } else if (key == "wait_for_nodes") {
      job.set_wait_for_nodes_s(read_duration_s(node, 86400));
    } else if (key == "gpus_per_node") {
      job.set_gpus_per_node(static_cast<std::uint32_t>(node.integer(1, 256)));
    }
  }
}

// These two belong to the job, and no benchmark has them.
void take_job_overrides(Settings& overrides, pb::Job& job) {
  const auto take = [&](const char* name, pb::ParamType type, double least,
                        double most) -> std::optional<pb::Value> {
    const auto entry = overrides.extract(name);
    try {
      return entry ? std::optional(parse_single_value(param_spec(name, type, least, most),
                                                      entry.mapped().text))
                   : std::nullopt;
    } catch (const Error& error) {
      fail(ErrorKind::bad_input, "{}: {}", entry.mapped().origin, error.what());
    }
  };
  if (const auto budget = take("time_budget", pb::PARAM_TYPE_DURATION, 0, 7 * 86400)) {
    job.set_time_budget_s(budget->number());
  }
  if (const auto flows = take("cross_switch_flows", pb::PARAM_TYPE_INTEGER, 1, 1e6)) {
    job.set_cross_switch_flows(static_cast<std::uint32_t>(flows->integer()));
  }
}

void require_overrides_apply(const Settings& overrides, const pb::Job& job,
                             const pb::Catalog& catalog) {
  std::set<std::string> known;
  for (const pb::Step& step : job.steps()) {
    const auto names = settable_names(*find_benchmark(catalog, step.benchmark()));
    known.insert(names.begin(), names.end());
  }
  for (const auto& [name, setting] : overrides) {
    if (!known.contains(name)) {
      fail(ErrorKind::bad_input, "{}: {}", setting.origin,
           unknown_name("parameter", name, to_vector(known)));
    }
  }
}

}  // namespace

std::vector<std::string> benchmark_names(const pb::Catalog& catalog) {
  std::vector<std::string> names;
  for (const auto& benchmark : catalog.benchmarks()) {
    names.push_back(benchmark.name());
  }
  return names;
}

pb::Job parse_job(const std::string& file_name, const std::string& yaml,
                  const std::vector<std::string>& overrides, const pb::Catalog& catalog) {
  const YamlNode root = YamlNode::parse(file_name, yaml);
  Entries entries =
      root.entries({"name", "benchmarks", "nodes", "selector", "priority", "strict", "seed",
                    "wait_for_nodes", "gpus_per_node", "skip_faulty", "time_budget",
                    "cross_switch_flows", "yield_to_tenants", "track_drift"});
  if (!entries.contains("benchmarks")) {
    root.refuse("a job needs a 'benchmarks' list");
  }
  const auto steps = entries.at("benchmarks").items();
  if (steps.empty() || steps.size() > kMaxSteps) {
    entries.at("benchmarks").refuse(fmt::format("a job has 1 to {} of them", kMaxSteps));
  }
  pb::Job job;
  job.set_name(printable(std::filesystem::path(file_name).stem().string()));
  Settings settings = read_overrides(overrides);
  pb::Job overridden;
  take_job_overrides(settings, overridden);
  for (const YamlNode& step : steps) {
    read_steps(step, settings, catalog, entries, job);
    if (static_cast<size_t>(job.steps_size()) > kMaxSteps) {
      step.refuse(fmt::format("with its suites, the job has more than {} steps", kMaxSteps));
    }
  }
  read_job_settings(entries, job);
  job.MergeFrom(overridden);
  for (const pb::Step& step : job.steps()) {
    if (job.has_cross_switch_flows() && step.variants(0).controls().exhaustive()) {
      root.refuse("an exhaustive diagnosis cannot keep to cross_switch_flows");
    }
  }
  require_overrides_apply(settings, job, catalog);
  return job;
}

}  // namespace fabricbench
