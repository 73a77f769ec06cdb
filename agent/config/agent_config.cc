#include "agent/config/agent_config.h"

#include <absl/strings/str_replace.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "common/files.h"
#include "common/http/http_client.h"
#include "common/text.h"
#include "common/units.h"
#include "common/yaml/yaml_node.h"
#include "domain/backend.h"
#include "domain/job/param_values.h"
#include "domain/job/request.h"
#include "domain/params.h"

namespace fabricbench {
namespace {

using Fields = std::map<std::string, YamlNode>;

// A double holds every whole number up to this exactly.
constexpr double kLargestParam = 1e15;
constexpr double kShortestTimeLimitS = 0.001;
constexpr double kLongestTimeLimitS = 7 * 86400;

void require_plain_name(const std::string& name, const char* what) {
  if (name.empty() || name.size() > 63 ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string::npos) {
    fail(ErrorKind::bad_input,
         "the name of a {} is lower-case letters, digits and underscores, not '{}'", what,
         printable(name.substr(0, 80)));
  }
}

std::string text_or(const Fields& fields, const char* key, const std::string& fallback = "") {
  return fields.contains(key) ? fields.at(key).text() : fallback;
}

std::string choice_or_first(const Fields& fields, const char* key,
                            const std::vector<std::string>& choices) {
  const std::string given = to_lower(text_or(fields, key, choices.front()));
  if (std::ranges::count(choices, given) == 0) {
    fail(ErrorKind::bad_input, "{}: {}", fields.at(key).where(), unknown_name(key, given, choices));
  }
  return given;
}

const YamlNode& required(const YamlNode& owner, const Fields& fields, const char* key) {
  if (!fields.contains(key)) {
    owner.refuse(fmt::format("it needs a '{}'", key));
  }
  return fields.at(key);
}

// None if the key is absent.
Fields entries_under(const Fields& fields, const char* key) {
  return fields.contains(key) ? fields.at(key).entries() : Fields{};
}

// In the parameter's own unit.
double read_bound(const pb::ParamSpec& spec, const Fields& fields, const char* key,
                  double fallback) {
  if (!fields.contains(key)) {
    return fallback;
  }
  const YamlNode& node = fields.at(key);
  const pb::Value value = node.checked([&] { return parse_single_value(spec, node.text()); });
  return value.has_integer() ? static_cast<double>(value.integer()) : value.number();
}

pb::ParamSpec read_custom_param(const std::string& name, const YamlNode& node) {
  const Fields fields = node.entries({"type", "default", "description", "choices", "min", "max"});
  required(node, fields, "type");
  // Free text is not among them, since it could be read as an option or a path.
  const std::string type = choice_or_first(
      fields, "type", {"integer", "number", "size", "duration", "percent", "flag", "choice"});
  pb::ParamSpec spec =
      param_spec(name, parse_enum<pb::ParamType>(type, "type"), -kLargestParam, kLargestParam);
  spec.set_minimum(read_bound(spec, fields, "min", 0));
  spec.set_maximum(read_bound(spec, fields, "max", kLargestParam));
  if (spec.type() == pb::PARAM_TYPE_CHOICE) {
    for (const std::string& choice : split(required(node, fields, "choices").text_list(), ",")) {
      spec.add_choices(choice);
    }
  }
  const YamlNode& fallback = required(node, fields, "default");
  fallback.checked([&] { return parse_values(spec, fallback.text_list()); });
  spec.set_cpu_default(fallback.text_list());
  spec.set_cuda_default(fallback.text_list());
  spec.set_description(text_or(fields, "description", type));
  return spec;
}

pb::MetricSpec read_custom_metric(const std::string& name, const YamlNode& node) {
  const Fields fields = node.entries({"better", "description", "peer_tolerance"});
  required(node, fields, "better");
  pb::MetricSpec metric;
  metric.set_name(name);
  metric.set_description(text_or(fields, "description"));
  metric.set_higher_is_better(choice_or_first(fields, "better", {"higher", "lower"}) == "higher");
  metric.set_headline(true);
  if (fields.contains("peer_tolerance")) {
    metric.set_peer_tolerance(fields.at("peer_tolerance").share());
  }
  return metric;
}

void read_params_and_metrics(const YamlNode& node, const Fields& fields, pb::BenchmarkSpec& spec) {
  for (const auto& entry : entries_under(fields, "params")) {
    const std::string name = to_lower(entry.first);
    entry.second.checked([&] { require_plain_name(name, "parameter"); });
    if (name != param_name(name) || name == "dir" || name.starts_with("time_") ||
        name == "cross_switch_flows" ||
        std::ranges::count(control_specs(spec), name, &pb::ParamSpec::name) > 0) {
      entry.second.refuse("that name is taken, or ends in a unit, which its type adds");
    }
    *spec.add_params() = read_custom_param(name, entry.second);
  }
  for (const auto& entry : required(node, fields, "metrics").entries()) {
    entry.second.checked([&] { require_plain_name(entry.first, "metric"); });
    if (entry.first == "params" || entry.first == "wrong") {
      entry.second.refuse("that name is taken");
    }
    *spec.add_metrics() = read_custom_metric(entry.first, entry.second);
  }
}

void read_backends(const Fields& fields, pb::BenchmarkSpec& spec) {
  std::vector<std::string> choices = {"auto"};
  for (const BackendTraits& traits : all_backends()) {
    choices.push_back(name_of(traits.backend));
  }
  const std::string chosen = choice_or_first(fields, "backend", choices);
  for (const BackendTraits& traits : all_backends()) {
    if (chosen == "auto" || chosen == name_of(traits.backend)) {
      spec.add_backends(traits.backend);
    }
  }
}

// It becomes a parameter too, so that it lengthens the task's deadline and a job may lower it.
void read_time_limit(const YamlNode& node, const Fields& fields, pb::CustomBenchmark& custom) {
  pb::ParamSpec param =
      param_spec("time_limit", pb::PARAM_TYPE_DURATION, kShortestTimeLimitS, kLongestTimeLimitS);
  const std::string limit = text_or(fields, "time_limit", "10m");
  const YamlNode& place = fields.contains("time_limit") ? fields.at("time_limit") : node;
  custom.set_timeout_s(place.checked([&] { return parse_single_value(param, limit).number(); }));
  param.set_maximum(custom.timeout_s());
  param.set_description("for each case of the program");
  param.set_cpu_default(limit);
  param.set_cuda_default(limit);
  *custom.mutable_spec()->add_params() = std::move(param);
}

pb::CustomBenchmark read_custom_benchmark(const std::string& name, const YamlNode& node,
                                          const fs::path& directory) {
  const Fields fields = node.entries({"command", "description", "per", "backend", "distributed",
                                      "time_limit", "params", "metrics"});
  pb::CustomBenchmark custom;
  for (const YamlNode& argument : required(node, fields, "command").items()) {
    custom.add_command(absl::StrReplaceAll(argument.text(), {{"{dir}", directory.string()}}));
  }
  if (custom.command().empty() || custom.command(0).find_first_of("={") != std::string::npos) {
    fields.at("command").refuse("it must start with a program, which no parameter may choose");
  }
  pb::BenchmarkSpec& spec = *custom.mutable_spec();
  spec.set_name(name);
  spec.set_custom(true);
  spec.set_description(text_or(fields, "description", "A custom benchmark"));
  spec.set_scope(choice_or_first(fields, "per", {"node", "device"}) == "node" ? pb::SCOPE_NODE
                                                                              : pb::SCOPE_DEVICE);
  spec.set_spans_nodes(fields.contains("distributed") && fields.at("distributed").flag());
  read_backends(fields, spec);
  read_params_and_metrics(node, fields, spec);
  read_time_limit(node, fields, custom);
  return custom;
}

void add_target(pb::LoadTarget target, pb::AgentConfig& config) {
  require_plain_name(target.name(), "target");
  require_http_url(target.url(), "the target " + target.name());
  if (std::ranges::count(config.targets(), target.name(), &pb::LoadTarget::name) > 0) {
    fail(ErrorKind::bad_input, "the target {} is given twice", target.name());
  }
  *config.add_targets() = std::move(target);
}

pb::LoadTarget read_target(const std::string& name, const YamlNode& node,
                           const fs::path& directory) {
  const Fields fields = node.entries({"url", "api", "model", "token_file", "ca_file", "body"});
  pb::LoadTarget target;
  target.set_name(name);
  target.set_url(required(node, fields, "url").text());
  target.set_api(choice_or_first(fields, "api", {"http", "completions", "chat"}));
  if (target.api() != "http") {
    target.set_model(required(node, fields, "model").text());
  }
  if (fields.contains("token_file")) {
    target.set_token_file(directory / fields.at("token_file").text());
  }
  if (fields.contains("ca_file")) {
    target.set_ca_file(directory / fields.at("ca_file").text());
  }
  target.set_body(text_or(fields, "body"));
  if (target.api() != "http" && !target.body().empty() &&
      !nlohmann::json::parse(target.body(), nullptr, false).is_object()) {
    fields.at("body").refuse(
        "expected a JSON object in quotes, whose fields are added to each request");
  }
  return target;
}

}  // namespace

pb::AgentConfig parse_agent_config(const std::string& file_name, const std::string& yaml,
                                   const pb::Catalog& built_in) {
  const Fields sections = YamlNode::parse(file_name, yaml).entries({"benchmarks", "targets"});
  const fs::path directory = fs::absolute(file_name).parent_path();
  pb::AgentConfig config;
  for (const auto& entry : entries_under(sections, "benchmarks")) {
    const std::string name = to_lower(entry.first);
    entry.second.checked([&] { require_plain_name(name, "benchmark"); });
    const bool is_repeat = std::ranges::any_of(
        config.benchmarks(),
        [&](const pb::CustomBenchmark& other) { return other.spec().name() == name; });
    if (is_repeat || find_benchmark(built_in, name) != nullptr ||
        built_in_suites().contains(name)) {
      entry.second.refuse("that name is taken");
    }
    *config.add_benchmarks() = read_custom_benchmark(name, entry.second, directory);
  }
  for (const auto& entry : entries_under(sections, "targets")) {
    entry.second.checked(
        [&] { add_target(read_target(to_lower(entry.first), entry.second, directory), config); });
  }
  return config;
}

void allow_target(const std::string& pair, pb::AgentConfig& config) {
  const bool is_named = !pair.starts_with("http://") && !pair.starts_with("https://") &&
                        pair.find('=') != std::string::npos;
  pb::LoadTarget target;
  target.set_name(is_named ? pair.substr(0, pair.find('=')) : "default");
  target.set_url(printable(is_named ? pair.substr(pair.find('=') + 1) : pair));
  target.set_api("http");
  add_target(std::move(target), config);
}

}  // namespace fabricbench
