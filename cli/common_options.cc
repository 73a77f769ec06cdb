#include <spdlog/cfg/env.h>
#include <spdlog/spdlog.h>

#include "agent/config/agent_config.h"
#include "cli/commands.h"
#include "common/error.h"
#include "common/text.h"
#include "common/units.h"
#include "common/yaml/yaml_node.h"
#include "domain/job/request.h"
#include "domain/params.h"
#include "kernels/registry/registry.h"

namespace fabricbench {

void add_security_options(CLI::App& parser, Endpoint& endpoint) {
  parser
      .add_option("--credentials", endpoint.credentials_directory,
                  "Holds ca.crt, tls.crt and tls.key, for mutual TLS")
      ->envname("FABRICBENCH_CREDENTIALS")
      ->type_name("DIR");
  parser.add_flag("--insecure", endpoint.insecure, "Use TCP with no encryption or authentication");
}

const Formats& usual_formats() {
  static const Formats formats = {"table", "json", "csv", "markdown"};
  return formats;
}

const Formats& formats_with_junit() {
  static const Formats formats = {"table", "json", "csv", "markdown", "junit"};
  return formats;
}

void add_format_option(CLI::App& parser, ClientOptions& options, const Formats& formats) {
  if (!formats.empty()) {
    options.format = formats.front();
    parser.add_option("--format", options.format, "The form of the output")
        ->transform(CLI::IsMember(formats, CLI::ignore_case))
        ->option_text(join(formats, "|"));
  }
}

void add_output_option(CLI::App& parser, std::string& file, const std::string& by_default) {
  parser.add_option("-o,--output", file, "Write it here (default: " + by_default + ")")
      ->type_name("FILE");
}

CLI::Option* add_percent_option(CLI::App& parser, const std::string& name, const std::string& help,
                                const std::function<void(double)>& set) {
  const auto read = [name, set](const std::string& text) {
    const double percent =
        to_finite_number(text.substr(0, text.size() - (text.ends_with('%') ? 1 : 0))).value_or(-1);
    if (percent < 0 || percent > 100) {
      throw CLI::ValidationError(name, "write a percentage, such as 5%");
    }
    set(percent);
  };
  return parser.add_option_function<std::string>(name, read, help)->option_text("PERCENT");
}

void add_alert_options(CLI::App& parser, WebhookOptions& webhook, QuarantineOptions& quarantine) {
  parser
      .add_option("--webhook", webhook.url, "Post to this when a finding is new, worse or resolved")
      ->envname("FABRICBENCH_WEBHOOK")
      ->option_text("URL");
  parser.add_option("--webhook-format", webhook.format, "The form of what is posted")
      ->transform(CLI::IsMember({"json", "slack"}, CLI::ignore_case))
      ->option_text("json|slack");
  CLI::Option* manager = parser
                             .add_option("--quarantine", quarantine.manager,
                                         "Cordon or drain a node that has a confirmed fault")
                             ->transform(CLI::IsMember({"kubernetes", "slurm"}, CLI::ignore_case))
                             ->option_text("kubernetes|slurm");
  add_percent_option(parser, "--quarantine-limit", "The largest share of the nodes (default: 5%)",
                     [&quarantine](double percent) { quarantine.limit_percent = percent; })
      ->needs(manager);
  parser
      .add_flag("--quarantine-dry-run", quarantine.dry_run,
                "Only say which nodes would be taken out")
      ->needs(manager);
}

void add_topology_option(CLI::App& parser, std::string& file) {
  parser.add_option("--topology", file, "Slurm's topology.conf, an MPI hostfile, or YAML")
      ->type_name("FILE");
}

void add_client_options(CLI::App& parser, ClientOptions& options, const Formats& formats) {
  parser
      .add_option("--controller", options.controller.address,
                  "The controller; without one, work on this machine")
      ->envname("FABRICBENCH_CONTROLLER")
      ->option_text("HOST:PORT");
  add_security_options(parser, options.controller);
  parser
      .add_option("--db", options.store,
                  "The store when there is no controller (default: under XDG_STATE_HOME)")
      ->type_name("FILE");
  add_format_option(parser, options, formats);
}

void add_node_options(CLI::App& parser, AgentOptions& options, std::vector<std::string>& labels) {
  parser.add_option("--name", options.name, "The node's name (default: its host name)")
      ->option_text("NAME");
  parser.add_option("--label", labels, "For --selector to match; repeatable")
      ->allow_extra_args(false)
      ->option_text("KEY=VALUE");
  parser.add_flag("--kubernetes", options.kubernetes,
                  "Take the node's labels and tenants from the Kubernetes API");
}

void add_agent_options(CLI::App& parser, AgentOptions& options, const std::string& group) {
  const auto choose_backend = [&options](const std::string& name) {
    options.backend =
        name == "auto" ? pb::BACKEND_UNSPECIFIED : parse_enum<pb::Backend>(name, "backend");
  };
  const auto choose_wrapper = [&options](const std::string& command) {
    options.worker_wrapper = words(command);
  };
  const auto read_config = [&options](const std::string& file) {
    options.config.MergeFrom(
        parse_agent_config(file, read_file(file, kMaxYamlBytes), built_in_catalog()));
  };
  const auto allow_targets = [&options](const std::vector<std::string>& pairs) {
    for (const std::string& pair : pairs) {
      allow_target(pair, options.config);
    }
  };
  const std::vector<CLI::Option*> added = {
      parser
          .add_option_function<std::string>("--backend", choose_backend,
                                            "auto uses CUDA wherever there are NVIDIA GPUs")
          ->transform(CLI::IsMember({"auto", "cuda", "cpu"}, CLI::ignore_case))
          ->option_text("auto|cuda|cpu"),
      parser
          .add_option("--interface", options.interfaces,
                      "A network interface or RDMA device for collectives; repeatable")
          ->allow_extra_args(false)
          ->delimiter(',')
          ->option_text("NAME"),
      parser.add_option("--gpus", options.gpus, "Use only these GPUs, by index or UUID")
          ->allow_extra_args(false)
          ->delimiter(',')
          ->option_text("LIST"),
      parser.add_flag("--share-gpu", options.share_gpu,
                      "Let several agents use one GPU; results are marked"),
      parser
          .add_option("--storage-dir", options.storage_directory,
                      "Allow the storage benchmark, in this directory")
          ->option_text("DIR"),
      parser
          .add_option_function<std::string>(
              "--worker-wrapper", choose_wrapper,
              "Start workers under this, such as a profiler; %r is the rank")
          ->option_text("COMMAND"),
      parser
          .add_option("--worker-dir", options.worker_directory,
                      "Where the worker programs are (default: beside this one)")
          ->option_text("DIR"),
      parser
          .add_option("--host-root", options.host_root,
                      "Where the host's sys, proc and dev are mounted")
          ->option_text("DIR"),
      parser
          .add_option_function<std::string>(
              "--config", read_config, "Registers custom benchmarks, and endpoints for load_test")
          ->option_text("FILE"),
      parser
          .add_option_function<std::vector<std::string>>(
              "--allow-target", allow_targets, "Let load_test send GET requests here; repeatable")
          ->allow_extra_args(false)
          ->option_text("[NAME=]URL"),
      parser
          .add_option("--busy-file", options.busy_file,
                      "A tenant has the node while this file exists, or this directory has entries")
          ->option_text("PATH"),
      parser.add_flag_callback(
          "--no-telemetry", [&options] { options.sample_telemetry = false; },
          "Do not sample clocks and power; a strict run on GPUs then cannot pass")};
  for (CLI::Option* option : added) {
    option->group(group);
  }
}

AgentOptions finish_agent_options(AgentOptions options) {
  options.worker_directory = options.worker_directory.empty()
                                 ? fs::read_symlink("/proc/self/exe").parent_path()
                                 : fs::absolute(options.worker_directory);
  return options;
}

pb::SubmitRequest request_for(const std::string& target,
                              const std::vector<std::string>& overrides) {
  pb::SubmitRequest request;
  // A stray file called "gemm" must not change what `run gemm` means.
  const bool built_in = built_in_suites().contains(to_lower(target)) ||
                        find_benchmark(built_in_catalog(), to_lower(target)) != nullptr;
  if (std::error_code ignored; !built_in && (target.find_first_of("/.") != std::string::npos ||
                                             fs::is_regular_file(target, ignored))) {
    request.mutable_file()->set_name(printable(target));
    request.mutable_file()->set_yaml(read_file(target, kMaxYamlBytes));
  } else {
    request.set_name(printable(target));
  }
  for (const std::string& pair : overrides) {
    request.add_overrides(printable(pair));
  }
  return request;
}

pb::Catalog catalog_with(const pb::AgentConfig& config) {
  pb::Catalog catalog = built_in_catalog();
  for (const pb::CustomBenchmark& custom : config.benchmarks()) {
    *catalog.add_benchmarks() = custom.spec();
  }
  return catalog;
}

std::map<std::string, std::string> parse_labels(const std::vector<std::string>& pairs,
                                                const std::string& option) {
  std::map<std::string, std::string> labels;
  for (const std::string& given : pairs) {
    const std::string pair = printable(given);
    const size_t equals = pair.find('=');
    if (equals == std::string::npos || equals == 0) {
      fail(ErrorKind::bad_input, "{} {}: write KEY=VALUE", option, pair);
    }
    if (!labels.emplace(trim(pair.substr(0, equals)), trim(pair.substr(equals + 1))).second) {
      fail(ErrorKind::bad_input, "{} {}: that key is given twice", option, pair);
    }
  }
  return labels;
}

double parse_age_s(const std::string& text, const std::string& option) {
  try {
    // A century, so that it fits a time in milliseconds.
    return std::min(parse_duration_s(text), 100 * 365 * 86400.0);
  } catch (const Error& error) {
    fail(ErrorKind::bad_input, "{}: {}", option, error.what());
  }
}

void log_activity() {
  spdlog::set_level(spdlog::level::info);
  spdlog::cfg::load_env_levels();
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%e%z %l: %v");
}

}  // namespace fabricbench
