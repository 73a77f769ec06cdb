#include "agent/config/agent_config.h"

#include <absl/strings/str_replace.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "common/files.h"
#include "common/http/http_client.h"
#include "common/text.h"
#include "common/units.h"
#include "common/yaml/yaml_node.h"
#include "domain/job/param_values.h"
#include "domain/job/request.h"
#include "domain/params.h"

namespace fabricbench {
namespace {

using Fields = std::map<std::string, YamlNode>;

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

pb::ParamSpec read_custom_param(const std::string& name, const YamlNode& node) {
  const Fields fields = node.entries({"type", "default", "description", "choices", "min", "max"});
  required(node, fields, "type");
  // Free text is not among them, since it could be read as an option or a path.
  const std::string type = choice_or_first(
      fields, "type", {"integer", "number", "size", "duration", "percent", "flag", "choice"});
  pb::ParamSpec spec = param_spec(name, parse_enum<pb::ParamType>(type, "type"), -1e15, 1e15);
  const auto bound = [&](const char* key, double fallback) {
    const pb::Value value = fields.contains(key) ? fields.at(key).checked([&] {
      return parse_single_value(spec, fields.at(key).text());
    })
                                                 : number_value(fallback);
    return value.has_integer() ? static_cast<double>(value.integer()) : value.number();
  };
  spec.set_minimum(bound("min", 0));
  spec.set_maximum(bound("max", 1e15));
  for (const std::string& choice : type == "choice"
                                       ? split(required(node, fields, "choices").text_list(), ",")
                                       : std::vector<std::string>{}) {
    spec.add_choices(choice);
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
  for (const auto& entry : fields.contains("params") ? fields.at("params").entries() : Fields{}) {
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
  const std::string backend = choice_or_first(fields, "backend", {"auto", "cpu", "cuda"});
  for (const pb::Backend candidate : {pb::BACKEND_CPU, pb::BACKEND_CUDA}) {
    if (backend == "auto" || backend == name_of(candidate)) {
      spec.add_backends(candidate);
    }
  }
  read_params_and_metrics(node, fields, spec);
  // As a parameter, it lengthens the task's deadline, and a job may lower it.
  const std::string limit = text_or(fields, "time_limit", "10m");
  custom.set_timeout_s(
      (fields.contains("time_limit") ? fields.at("time_limit") : node).checked([&] {
        return parse_single_value(param_spec("", pb::PARAM_TYPE_DURATION, 0.001, 7 * 86400), limit)
            .number();
      }));
  pb::ParamSpec& param = *spec.add_params() =
      param_spec("time_limit", pb::PARAM_TYPE_DURATION, 0.001, custom.timeout_s());
  param.set_description("for each case of the program");
  param.set_cpu_default(limit);
  param.set_cuda_default(limit);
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
  target.set_model(target.api() == "http" ? "" : required(node, fields, "model").text());
  target.set_token_file(fields.contains("token_file") ? directory / fields.at("token_file").text()
                                                      : "");
  target.set_ca_file(fields.contains("ca_file") ? directory / fields.at("ca_file").text() : "");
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
  for (const auto& entry :
       sections.contains("benchmarks") ? sections.at("benchmarks").entries() : Fields{}) {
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
  for (const auto& entry :
       sections.contains("targets") ? sections.at("targets").entries() : Fields{}) {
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
